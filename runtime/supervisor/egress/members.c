/* The containers of the namespace come and go. Only the runtime can reach the socket that announces them. */
#include <sys/epoll.h>
#include <unistd.h>

#include "libcontainer/process/channel.h"
#include "libcontainer/process/pidfd.h"
#include "runtime/plan/plan.h"
#include "runtime/supervisor/egress/egress.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"

#define PATIENCE_SECONDS 2

struct announcement {
    struct egress_part part;
    int fds[EGRESS_PARTS];
};

static void announcement_close(struct announcement *announcement)
{
    array_each (fd, announcement->fds)
        fd_close(fd);
}

static int receive(int runtime, struct announcement *announcement, struct error *err)
{
    struct egress_part *part = &announcement->part;
    const struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    setsockopt(runtime, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    array_each (fd, announcement->fds)
        if (fd_receive(runtime, part, sizeof *part, fd) != sizeof *part || part->version != EGRESS_VERSION)
            return error_set(err, "it is of another version; start the pod again");
    part->id[sizeof part->id - 1] = '\0';
    return 0;
}

static int take_rules(struct egress *egress, int terms_file, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct text source;
    struct saved_plan saved = {0};
    struct network_rules rules;
    if (file_read_fd(&arena, terms_file, JSON_MAX_BYTES, &source, err) < 0 ||
        shape_parse(&arena, &saved_plan_shape, &source, DIALECT_OCI, &saved, err) < 0 ||
        network_rules_read(&arena, &saved.profile.network, &rules, err) < 0 ||
        network_rules_add_credentials(&arena, &saved.profile, &rules, err) < 0)
        return -1;
    rules.host_addresses = egress->rules.host_addresses;
    egress->rules = rules;
    /* Connections name the old rules until they are reviewed. */
    connections_review(egress);
    arena_free(&egress->rules_arena);
    egress->rules_arena = arena;
    arena = (struct arena){0};
    return 0;
}

static int add_member(struct egress *egress, struct announcement *announcement, struct error *err)
{
    members_each (known, egress)
        if (text_is(known->id, announcement->part.id) && !process_await_end(known->init, 0))
            return 0;
    size_t index = 0;
    while (index < MAX_MEMBERS && *egress->members[index].id)
        index++;
    if (index == MAX_MEMBERS)
        return error_set(err, "it serves %d containers already", MAX_MEMBERS);

    struct member *member = &egress->members[index];
    int audit[AUDIT_DESCRIPTORS];
    array_each (fd, audit)
        *fd = fd_take(&announcement->fds[PART_AUDIT + (fd - audit)]);
    if (audit_adopt(member->id, audit, &member->audit, err) < 0)
        return -1;
    if (egress_watch(egress, announcement->fds[PART_INIT], EPOLLIN, SOURCE_MEMBER, index) < 0) {
        audit_close(&member->audit);
        return error_errno(err, "watch init");
    }
    memcpy(member->id, announcement->part.id, sizeof member->id);
    member->init = fd_take(&announcement->fds[PART_INIT]);
    member->tally = (struct tally){.audit = &member->audit};
    egress->member_places += index == egress->member_places;
    return 0;
}

void members_admit(struct egress *egress, size_t unused)
{
    (void)unused;
    __attribute__((cleanup(announcement_close))) struct announcement announcement;
    array_each (fd, announcement.fds)
        *fd = -1;
    struct message report = {.type = MESSAGE_FAILED};
    auto_close int runtime = accept4(EGRESS_CONTROL, NULL, NULL, SOCK_CLOEXEC);
    if (receive(runtime, &announcement, &report.text) == 0 &&
        add_member(egress, &announcement, &report.text) == 0 &&
        take_rules(egress, announcement.fds[PART_TERMS], &report.text) == 0) {
        report.type = MESSAGE_READY;
        /* The first container's, so that one which passes through cannot redirect the pod's lookups. */
        if (egress->resolv_conf < 0)
            egress->resolv_conf = fd_take(&announcement.fds[PART_RESOLV_CONF]);
    }
    ignore_result(channel_send(runtime, &report, -1)); /* if the runtime has gone, so will its init */
}

void members_turn_away(const struct error *reason)
{
    struct error ignored;
    struct announcement announcement;
    auto_close int runtime = accept4(EGRESS_CONTROL, NULL, NULL, SOCK_CLOEXEC);
    /* Closing with unread messages would reset the connection, and lose ours. */
    ignore_result(receive(runtime, &announcement, &ignored));
    ignore_result(channel_send(runtime, &(struct message){MESSAGE_FAILED, .text = *reason}, -1));
}

void members_attend(struct egress *egress, size_t index)
{
    struct member *leaving = &egress->members[index];
    size_t count = 0;
    members_each (member, egress)
        count++;
    /* While there is still a log to write them to. */
    if (count == 1)
        connections_end_all(egress);
    journal_tick(egress, true);
    tally_flush(&leaving->tally);
    audit_close(&leaving->audit);
    /* The runtime may hold the same open file, and then closing would not end the watch. */
    epoll_ctl(egress->epoll, EPOLL_CTL_DEL, leaving->init, NULL);
    fd_close(&leaving->init);
    *leaving->id = '\0';
}

bool members_are_left(const struct egress *egress)
{
    for (size_t i = 0; i < egress->member_places; i++)
        if (*egress->members[i].id)
            return true;
    return false;
}
