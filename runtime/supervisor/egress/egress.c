#include "runtime/supervisor/egress/egress.h"

#include <errno.h>
#include <ifaddrs.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <unistd.h>

#include "runtime/supervisor/broker/link.h"
#include "runtime/supervisor/helper_process.h"
#include "specs/base/log.h"
#include "specs/base/number.h"
#include "specs/base/step.h"

#define DESCRIPTORS_NEEDED (2 * MAX_CONNECTIONS + MAX_BROKERED + (AUDIT_DESCRIPTORS + 1) * MAX_MEMBERS + 128)

STEP_TYPE(egress_step, egress);

static void (*const handlers[])(struct egress *egress, size_t index) = {
    [SOURCE_CONTROL] = members_admit,       [SOURCE_MEMBER] = members_attend,
    [SOURCE_QUERIES] = names_answer_query,  [SOURCE_RESOLVER] = resolver_attend,
    [SOURCE_LISTENER] = connections_accept, [SOURCE_CONNECTION] = connections_attend,
};

int egress_watch(struct egress *egress, int fd, uint32_t events, enum watched source, size_t index)
{
    struct epoll_event event = {events, {.u64 = (uint64_t)source << 32 | index}};
    if (epoll_ctl(egress->epoll, EPOLL_CTL_ADD, fd, &event) == 0)
        return 0;
    return errno == EEXIST ? epoll_ctl(egress->epoll, EPOLL_CTL_MOD, fd, &event) : -1;
}

static int leave_caller(struct egress *egress, struct error *err)
{
    (void)egress;
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) < 0 || files.rlim_max < DESCRIPTORS_NEEDED ||
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max}) < 0)
        return error_set(err, "it needs %d open files; raise the hard limit of the engine",
                         DESCRIPTORS_NEEDED);
    return helper_leave_caller(err);
}

/* This process stays in the host's network namespace, where it can open no socket. */
static int list_host_addresses(struct egress *egress, struct error *err)
{
    static struct arena arena; /* ends with the process */
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces) < 0)
        return error_errno(err, "getifaddrs");
    for (const struct ifaddrs *entry = interfaces; entry; entry = entry->ifa_next) {
        struct address address;
        if (entry->ifa_addr && address_from_socket(entry->ifa_addr, &address, NULL))
            *list_add(&arena, &egress->rules.host_addresses) = address;
    }
    freeifaddrs(interfaces);
    return 0;
}

static int watch_given(struct egress *egress, struct error *err)
{
    static const struct {
        int fd;
        enum watched source;
    } given[] = {{EGRESS_CONTROL, SOURCE_CONTROL},
                 {EGRESS_LISTENER, SOURCE_LISTENER},
                 {EGRESS_LISTENER6, SOURCE_LISTENER},
                 {EGRESS_QUERIES, SOURCE_QUERIES},
                 {EGRESS_QUERIES6, SOURCE_QUERIES}};
    if ((egress->epoll = epoll_create1(EPOLL_CLOEXEC)) < 0)
        return error_errno(err, "epoll_create");
    /* EPERM is for /dev/null, which stands for a socket of a family that the kernel lacks. */
    array_each (entry, given)
        if (egress_watch(egress, entry->fd, EPOLLIN, entry->source, (size_t)entry->fd) < 0 && errno != EPERM)
            return error_errno(err, "epoll_ctl");
    return 0;
}

static const struct egress_step start_steps[] = {
    {"leave the caller", leave_caller},
    {"start the dialler", dialler_start},
    {"list the host's addresses", list_host_addresses},
    {"watch its sockets", watch_given},
    /* Before a byte is read from any of them. */
    {"confine itself", egress_confine},
};

int egress_sooner(int a, int b)
{
    return a < 0 || (b >= 0 && b < a) ? b : a;
}

static void serve(struct egress *egress)
{
    while (members_are_left(egress)) {
        struct epoll_event events[64];
        int wait = resolver_tick();
        int count = epoll_wait(egress->epoll, events, array_length(events),
                               egress_sooner(wait, journal_tick(egress, false)));
        for (int i = 0; i < count; i++)
            handlers[events[i].data.u64 >> 32](egress, (uint32_t)events[i].data.u64);
    }
}

int egress_main(int argc, char **argv)
{
    static struct egress egress = {.resolv_conf = -1};
    struct error err;
    uint64_t uid;
    if (argc != 2 || !number_parse(argv[1], UINT32_MAX, &uid)) {
        fputs(EGRESS_PROGRAM ": agentrt starts this program itself\n", stderr);
        return 2;
    }
    log_configure(NULL, false);
    egress.workload_uid = (uint32_t)uid;
    if (steps_run(start_steps, &egress, &err) < 0) {
        members_turn_away(&err);
        _exit(1);
    }
    members_admit(&egress, 0);
    serve(&egress);

    /* The ports before the control socket: a runtime that finds that closed starts our successor. */
    for (int fd = EGRESS_DESCRIPTORS - 1; fd >= EGRESS_LISTENER; fd--)
        close(fd);
    _exit(0); /* exit handlers would meet the filter */
}
