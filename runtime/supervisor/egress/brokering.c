#include "runtime/supervisor/egress/brokering.h"

#include <errno.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <stdio.h>
#include <unistd.h>

#include "runtime/supervisor/broker/link.h"
#include "specs/base/fd.h"

#define REPORTS_EACH_TURN 1024 /* more than its socket holds */

int brokering_start(struct destination destination, bool is_listed, int client, int server)
{
    struct broker_job job = {.port = destination.port, .is_listed = is_listed};
    int ends[2];
    snprintf(job.name.text, sizeof job.name.text, "%s", destination.name);
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return -1;
    auto_close int ours = ends[0], its = ends[1];
    if (fd_send(ours, "c", 1, client) < 0 || fd_send(ours, "s", 1, server) < 0 ||
        fd_send(EGRESS_BROKER, &job, sizeof job, its) < 0)
        return -1;
    return fd_take(&ours);
}

static void record(struct egress *egress, struct destination destination, struct broker_report *report)
{
    auto_arena struct arena arena = {0};
    report->rule[sizeof report->rule - 1] = report->text[sizeof report->text - 1] = '\0';
    if (*report->rule) {
        struct json *fields = destination_fields(&arena, destination, report->rule);
        json_add(fields, "reason", json_string(&arena, report->text));
        journal_denied(egress, fields);
        return;
    }
    struct json *fields = json_new(&arena, JSON_OBJECT);
    json_add(fields, "env", json_string(&arena, report->text));
    json_add(fields, "host", json_string(&arena, destination.name));
    members_each (member, egress)
        tally_add(&member->tally, "credential.used", fields);
}

bool brokering_hear(struct egress *egress, struct destination destination, int reports)
{
    struct broker_report report;
    for (int count = 0; count < REPORTS_EACH_TURN; count++) {
        ssize_t length = read(reports, &report, sizeof report);
        if (length != sizeof report)
            return length < 0 && errno == EAGAIN;
        record(egress, destination, &report);
    }
    return true;
}

void brokering_count(int server, uint64_t *sent, uint64_t *received)
{
    struct tcp_info info = {0};
    getsockopt(server, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    *sent = info.tcpi_bytes_sent - info.tcpi_bytes_retrans;
    *received = info.tcpi_bytes_received;
}
