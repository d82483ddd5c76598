/* The supervisor's own side. link.h says how it is started and what it is told. */
#pragma once

#include <linux/seccomp.h>

#include "runtime/audit/tally.h"
#include "runtime/supervisor/link.h"

#ifndef SECCOMP_IOCTL_NOTIF_SET_FLAGS /* Linux 6.6 */
#define SECCOMP_IOCTL_NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64)
#define SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP 1UL
#endif

/* The places in `watched`. */
enum {
    WATCH_INIT,
    WATCH_MAILBOX,
    WATCH_TIMER,
    WATCH_MEMORY,
    WATCH_PIDS,
    WATCH_NETWORK,                                         /* and on, by enum network_source */
    WATCH_LISTENERS = WATCH_NETWORK + NETWORK_RESOLV_CONF, /* and on: one for init, and one for each exec */
};

struct supervisor {
    struct runtime runtime;
    struct container container;
    uint32_t workload_uid;
    struct audit audit;
    struct tally tally;
    struct LIST_OF(struct pollfd) watched;
    uint64_t started; /* all times are milliseconds since boot; 0 is "not yet" or "never" */

    /* denials.c */
    int proc, caller_name;
    uint32_t caller;

    /* network.c */
    int resolv_conf;

    /* limits.c */
    struct gauges gauges;
    uint64_t hits[2], next_look, last_look;

    /* deadline.c */
    uint64_t time_limit;
    struct kill_switch kill_switch;
    pid_t timer;
    bool has_warned, has_expired;
};

int supervisor_main(int argc, char **argv);

/* Gives up all but what the functions below need. */
must_check int supervisor_confine(struct supervisor *supervisor, struct error *err);

void denials_adopt(struct supervisor *supervisor, int listener);
/* Answers one call on each listener that has one, and drops those whose processes have all ended. */
void denials_attend(struct supervisor *supervisor);

void network_adopt(struct supervisor *supervisor, enum network_source source, int fd);
void network_attend(struct supervisor *supervisor);
/* Records what the kernel has reported and we have not yet read. */
void network_finish(struct supervisor *supervisor);

void limits_watch(struct supervisor *supervisor);
/* Records the hits since the last time. */
void limits_count(struct supervisor *supervisor);
/* Each `attend` with a result gives the time at which it must next be called. */
uint64_t limits_attend(struct supervisor *supervisor);

must_check int deadline_prepare(struct supervisor *supervisor, struct error *err);
void deadline_start(struct supervisor *supervisor);
uint64_t deadline_attend(struct supervisor *supervisor);
/* Ends the timer, and with it whatever init has left behind. */
void deadline_finish(struct supervisor *supervisor);
