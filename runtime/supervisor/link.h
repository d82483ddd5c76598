/*
 * The runtime's side of the supervisor (docs/audit.md): one process for each container, which records
 * denials and limits, keeps the time limit, and ends when init does.
 */
#pragma once

#include "libcontainer/cgroup/gauges.h"
#include "libcontainer/process/channel.h"
#include "runtime/state/container.h"

#define SUPERVISOR_PROGRAM "agentrt-supervisor"

/* What it is started with. Its arguments are the state root, the container's id and the workload's uid. */
enum supervisor_descriptor {
    SUPERVISOR_MAILBOX = 0, /* a datagram socket in the state folder */
    SUPERVISOR_REPORT = 1,  /* for one MESSAGE_READY or MESSAGE_FAILED */
    SUPERVISOR_INIT = 3,    /* a pidfd */
};

/* Where it learns what the network's gate refuses. */
enum network_source {
    NETWORK_PACKET_LOG,
    NETWORK_QUERIES, /* DNS, while the network is closed */
    NETWORK_QUERIES6,
    NETWORK_RESOLV_CONF,
    NETWORK_SOURCES,
};

/* Needs the saved terms and the cgroup. Does not wait: `report` is for supervisor_await_ready. */
must_check int supervisor_spawn(const char *program, const struct container *container, int init,
                                uint32_t workload_uid, int *report, struct error *err);
must_check int supervisor_await_ready(int report, struct error *err);
/* MESSAGE_LISTENER with a seccomp listener or -1, or MESSAGE_PROCEED, which starts the clock. */
must_check int supervisor_tell(const struct container *container, enum message_type type, int fd,
                               struct error *err);
/* For a -1 it keeps the one that it has. */
must_check int supervisor_hand_network(const struct container *container, const int fds[NETWORK_SOURCES],
                                       struct error *err);
/* Once init has ended. One that does not follow in time is killed. False if it was never started. */
bool supervisor_await_end(const struct container *container);

/* The fields of `exit`, which the runtime writes if the supervisor could not. */
struct json *supervisor_usage(struct arena *arena, const struct gauges *gauges);
