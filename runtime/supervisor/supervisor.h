/*
 * The supervisor: the one process that is in charge of a running container (docs/architecture.md). It
 * decides, dials, opens secrets, keeps time and writes the audit log. It reads only control messages and what
 * the kernel reports; whatever the workload sends is read by the proxy.
 *
 * All times are from clock_milliseconds, and 0 is "not yet" or "never".
 */
#pragma once

#include <linux/capability.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/vfs.h>

#include "libcontainer/cgroup/gauges.h"
#include "libcontainer/disk/walk.h"
#include "libcontainer/net/socket_source.h"
#include "runtime/audit/repeats.h"
#include "runtime/audit/tally.h"
#include "runtime/control/helper.h"
#include "runtime/control/message.h"
#include "runtime/network/settings.h"
#include "runtime/watch/marks.h"
#include "runtime/watch/records.h"

#ifndef SECCOMP_IOCTL_NOTIF_SET_FLAGS /* Linux 6.6 */
#define SECCOMP_IOCTL_NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64)
#define SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP 1UL
#endif

#define MAX_MEMBERS 128

#define CAPABILITY(number) (UINT64_C(1) << (number))
/* Those of a caller's that count when it creates a file or changes a mode. */
#define FILE_CAPABILITIES (CAPABILITY(CAP_DAC_OVERRIDE) | CAPABILITY(CAP_FOWNER) | CAPABILITY(CAP_FSETID))

/* Another container of the pod whose network namespace we serve. */
struct member {
    int line; /* to its supervisor; -1 for a free place */
    struct arena arena;
    struct string_map placeholders;
};

struct published_listener {
    int fd;
    uint32_t inside;
    struct socket_source source; /* -1 but for the first of each address family */
};

/* Sizes are in bytes. */
struct disk_watch {
    int folder;
    struct statfs space; /* at the last look */
    uint64_t next_look;
    bool was_full; /* under a quota; the rest is for a root without one */

    uint64_t allowed;
    uint64_t used, gone; /* by the last count, and from the whole file system since that began */
    uint64_t suspected;  /* see fills_disk_unseen */

    bool is_counting;
    struct walk walk;
    struct timespec since; /* files that last changed before this are the image's */
    uint64_t sum, counted_at, count_took;
};

/* The kernel's reports for `watch`. All zero without it. */
struct activity {
    struct LIST_OF(int) held; /* the hooks stay attached for as long as these are open */
    int ring;
    struct marks marks; /* among those, or 0 */
    unsigned long *consumed;
    const unsigned long *produced;
    const char *data;
    const struct watch_losses *losses;
    uint64_t logged_losses[WATCH_EVENTS], spent_until[WATCH_EVENTS];
    uint64_t rests_until;
};

struct supervisor;
/* Called when `*fd` is ready, or was until an earlier handler of the same turn ran. So it must not block. */
typedef void supervisor_handler(struct supervisor *supervisor, int *fd);

struct supervisor {
    /* supervisor.c */
    struct runtime runtime;
    struct container container;
    struct saved_plan plan; /* as it was when we started */
    uint32_t workload_uid;
    bool serves_network_only, has_ended;
    int init, control;
    struct kill_switch kill_switch; /* if we keep a limit on time or disk, or an alert may need it */
    struct audit audit;
    struct tally tally;
    struct repeats repeats;
    struct denials denials;
    int termination_log; /* the kubelet's, or -1 */
    int final_denials;   /* from CONTROL_DENIALS_AT_END */
    /* What this turn of the loop waits for. */
    struct LIST_OF(struct pollfd) polled;
    struct LIST_OF(struct watch) watches;
    uint64_t wake;

    /* alerts.c */
    struct pause_switch pause_switch;
    bool is_killed_by_alert;

    /* confine.c */
    uint64_t capabilities;

    /* syscalls.c */
    struct LIST_OF(int) listeners;
    int caller_name;
    uint32_t caller;

    /* gvisor_denials.c */
    int gvisor_denials;
    struct strings refused_calls;

    /* limits.c */
    struct gauges gauges;
    struct pollfd alarms[2];
    uint64_t hits[2], next_look, last_look;

    /* disk.c */
    struct disk_watch disk;

    /* activity.c */
    struct activity activity;

    /* deadline.c */
    int timer;
    uint64_t started;
    bool has_warned, has_expired;

    /* network.c */
    struct network_settings network;
    struct control_message order; /* the CONTROL_NETWORK in force, with every descriptor that we were given */
    struct ca_seed ca_seed;
    struct member own, members[MAX_MEMBERS];
    size_t member_count;
    int followed;        /* from CONTROL_FOLLOW */
    bool misses_denials; /* because a process of an earlier release logs some of them */

    /* users.c; 0 for none */
    int users, held[HELD_KINDS];

    /* proxy_requests.c */
    struct profile_credentials given_secrets; /* those that have no file: only `env` and `fd` are set */

    /* proxy_process.c */
    pid_t proxy;
    int proxy_orders, proxy_requests, proxy_memory;
    uint64_t next_proxy_start;

    /* questions.c */
    struct LIST_OF(struct control_question) questions; /* that wait, or whose verdict still counts */
    uint64_t last_question;
    uint64_t asked_until; /* each question costs some time, which the workload may borrow ahead */

    /* published.c */
    struct LIST_OF(struct published_listener) published;
};

int supervisor_main(int argc, char **argv);
/* For the `*_watch` functions, which say before each turn what to wait for. A descriptor of -1 is skipped. */
void supervisor_watch(struct supervisor *supervisor, int *fd, short events, supervisor_handler *handler);
void supervisor_wake_at(struct supervisor *supervisor, uint64_t time);
void supervisor_kill_container(int init, const struct kill_switch *kill_switch);
/* Tells the kubelet, if there is one, the event for which we kill the container. `kubectl describe` shows it.
 */
void supervisor_explain_kill(struct supervisor *supervisor, const char *event, const struct json *fields);
/* Logs the container's end, once. Exits, unless the rest of a pod still needs the network. */
void supervisor_finish(struct supervisor *supervisor);

/* confine.c */
must_check int supervisor_confine(struct supervisor *supervisor, struct error *err);
must_check int timer_confine(uint32_t workload_uid, struct error *err);

/* alerts.c: the profile's `alerts`. */
void alerts_open(struct supervisor *supervisor);
void alerts_carry_out(struct supervisor *supervisor);

/* requests.c: the control socket. */
void requests_serve(struct supervisor *supervisor, int *control);
/* Answers the runtime that started us, when we cannot serve it. */
void requests_turn_away(const struct error *reason);

/* syscalls.c: calls that the seccomp baseline denies. */
void syscalls_adopt(struct supervisor *supervisor, int listener);
void syscalls_watch(struct supervisor *supervisor);

/* gvisor_denials.c: calls and connections that gVisor's kernel has denied. */
must_check int gvisor_denials_open(struct supervisor *supervisor, struct error *err);
void gvisor_denials_read(struct supervisor *supervisor, int *fifo);

/* setuid_bits.c. Answers a call that asks for such a bit in the container's root. False for any other call.
 */
bool setuid_bits_serve(struct supervisor *supervisor, int listener, const struct seccomp_notif *call,
                       const char *name);

/* limits.c: hits of the memory and pids limits. */
void limits_open(struct supervisor *supervisor);
void limits_watch(struct supervisor *supervisor);
void limits_count(struct supervisor *supervisor);

/* disk.c: the limit on what is added to the root. */
must_check int disk_open(struct supervisor *supervisor, struct error *err);
void disk_watch(struct supervisor *supervisor);
void disk_finish(struct supervisor *supervisor);

/* activity.c: the programs and files of `watch`. `part` is an enum watch_part. */
must_check int activity_adopt(struct supervisor *supervisor, uint8_t part, int fd, struct error *err);
/* Returns a descriptor that stays ours. `group` is an enum mark_group. */
must_check int activity_lend_marks(const struct supervisor *supervisor, uint8_t group, struct error *err);
void activity_watch(struct supervisor *supervisor);
void activity_finish(struct supervisor *supervisor);

/* users.c: the end of a session. */
void users_watch_for_end(struct supervisor *supervisor);
/* Keeps the first descriptor of each enum control_held. */
void users_hold(struct supervisor *supervisor, uint8_t what, int fd);

/* deadline.c: the time limit. */
void deadline_open(struct supervisor *supervisor);
void deadline_start(struct supervisor *supervisor);
void deadline_watch(struct supervisor *supervisor);
/* Ends the timer, and with it whatever init has left behind. */
void deadline_finish(struct supervisor *supervisor);
_Noreturn void timer_main(uint32_t workload_uid);

/* network.c: the rules in force, and the containers that share them. */
must_check int network_apply(struct supervisor *supervisor, int runtime, struct control_message *request,
                             struct text *certificate, struct error *err);
void network_follow(struct supervisor *supervisor, int line);
void network_watch(struct supervisor *supervisor);
/* Gives a CONTROL_REPORT to every container of the namespace, since packets do not say who sent them. */
void network_report(struct supervisor *supervisor, const struct control_message *report);
void network_report_lost_proxy(struct supervisor *supervisor, int status);
/* Collects the reports that are still on their way, as our container has ended. */
void network_finish(struct supervisor *supervisor);

/* proxy_process.c: starting the proxy, noticing its death and starting it again. */
must_check int proxy_give_order(struct supervisor *supervisor, const struct control_message *order,
                                struct text *certificate, struct error *err);
void proxy_watch(struct supervisor *supervisor);
/* Has it report every packet that the gate has refused so far. */
void proxy_catch_up(struct supervisor *supervisor);
/* Serves the requests that are waiting. With `ends`, has it end its connections and exit. */
void proxy_drain(struct supervisor *supervisor, bool ends);

/* questions.c: network.ask. The first three serve CONTROL_ASK, CONTROL_QUESTIONS and CONTROL_ANSWER. */
must_check int questions_ask(struct supervisor *supervisor, const struct control_request *request,
                             struct text *answer, struct error *err);
void questions_list(const struct supervisor *supervisor, struct text *answer);
must_check int questions_answer(struct supervisor *supervisor, const struct control_message *request,
                                struct error *err);
bool questions_have_approved(const struct supervisor *supervisor, struct destination destination);
/* Drops those that new rules have settled. */
void questions_review(struct supervisor *supervisor);
void questions_watch(struct supervisor *supervisor);

/* published.c: a sandbox's ports on the host. */
must_check int published_adopt(struct supervisor *supervisor, struct control_message *request,
                               struct error *err);
void published_give_to_proxy(const struct supervisor *supervisor);
must_check int published_dial(const struct supervisor *supervisor, const struct control_request *request,
                              struct error *err);

/* proxy_requests.c: all that the proxy may have. False if it has broken the protocol. */
bool proxy_serve(struct supervisor *supervisor, const struct control_message *message);
/* Takes the file in memory that holds a variable's secret, in place of any earlier one. */
void proxy_keep_secret(struct supervisor *supervisor, const char *variable, int fd);
/* A copy of the body whose strings all end. False if the body is no request. */
must_check bool request_read(const struct control_message *message, struct control_request *request);
struct destination request_destination(const struct control_request *request);
