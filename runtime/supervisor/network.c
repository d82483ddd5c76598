/*
 * What the gate refuses, for the log. A closed network needs no agentrt-egress: the kernel reports refused
 * packets here, and every name is denied here, so that the log has the host and the workload a quick answer.
 */
#include "runtime/network/dns.h"
#include "runtime/network/packet_log.h"
#include "runtime/supervisor/supervisor.h"
#include "specs/base/fd.h"

#define LAST_READS 1024

void network_adopt(struct supervisor *supervisor, enum network_source source, int fd)
{
    int *place = source == NETWORK_RESOLV_CONF ? &supervisor->resolv_conf
                                               : &supervisor->watched.items[WATCH_NETWORK + source].fd;
    fd_close(place);
    *place = fd;
}

static bool record_packets(struct supervisor *supervisor, int log)
{
    uint8_t reports[8192];
    ssize_t length = recvfrom(log, reports, sizeof reports, 0, NULL, NULL);
    struct cursor messages = cursor_over(reports, length > 0 ? (size_t)length : 0);
    for (struct refused_packet packet; packet_log_next(&messages, &packet);) {
        auto_arena struct arena arena = {0};
        tally_add(&supervisor->tally, "net.denied", packet_log_denial(&arena, &packet));
    }
    return length > 0;
}

static void deny_name(struct supervisor *supervisor, int socket)
{
    uint8_t message[DNS_MESSAGE_BYTES];
    union socket_address asker;
    socklen_t asker_length = sizeof asker;
    struct dns_query query;
    ssize_t length = recvfrom(socket, message, sizeof message, 0, &asker.any, &asker_length);
    if (length < 0 || !dns_read_query(message, (size_t)length, &query))
        return;

    auto_arena struct arena arena = {0};
    struct resolv_conf conf = resolv_conf_read(&arena, supervisor->resolv_conf);
    struct dns_verdict verdict = dns_judge(&arena, &(struct network_rules){0}, &conf, &query);
    if (verdict.denial)
        tally_add(&supervisor->tally, "net.denied", verdict.denial);
    sendto(socket, message, dns_write_answer(&query, NULL, message), 0, &asker.any, asker_length);
}

void network_attend(struct supervisor *supervisor)
{
    const struct pollfd *watched = &supervisor->watched.items[WATCH_NETWORK];
    if (watched[NETWORK_PACKET_LOG].revents)
        record_packets(supervisor, watched[NETWORK_PACKET_LOG].fd);
    for (enum network_source source = NETWORK_QUERIES; source <= NETWORK_QUERIES6; source++)
        if (watched[source].revents)
            deny_name(supervisor, watched[source].fd);
}

void network_finish(struct supervisor *supervisor)
{
    /* Bounded, because the rest of a pod may go on. */
    int log = supervisor->watched.items[WATCH_NETWORK + NETWORK_PACKET_LOG].fd;
    for (int reads = 0; reads < LAST_READS && record_packets(supervisor, log); reads++)
        continue;
}
