/* How the programs that run beside a container are started, and how they confine themselves. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "libcontainer/security/seccomp.h"
#include "specs/base/arena.h"
#include "specs/base/error.h"

#define SUPERVISOR_PROGRAM "agentrt-supervisor"
#define PROXY_PROGRAM "agentrt-proxy"
#define PROXY_WITH_BROKER_PROGRAM                                                                            \
    "agentrt-broker" /* the same with TLS code, and it too runs as PROXY_PROGRAM */

/* What the supervisor is started with. Its arguments are the state root, the id, the workload's uid and a
 * job. */
enum supervisor_descriptor {
    SUPERVISOR_CONTROL = 3, /* the listening control socket; for the timer, its line to the supervisor */
    SUPERVISOR_INIT,        /* a pidfd */
    SUPERVISOR_NAMESPACE,   /* the container's network namespace */
    SUPERVISOR_PROXY,       /* the proxy's program, which stays this version's through an upgrade */
    SUPERVISOR_TIMER,       /* the line to the timer, if there is a time limit */
    SUPERVISOR_DESCRIPTORS,
};
#define JOB_SUPERVISE "supervise"
#define JOB_SERVE_NETWORK "serve-network" /* beside a supervisor that has died, or is too old to do that */
#define JOB_KEEP_TIME "keep-time"
#define DEADLINE_GRACE 2000 /* milliseconds from the SIGTERM at a time limit to the SIGKILL */

/* What the proxy is started with. Its filter tells these apart by number, so it can neither close nor replace
 * them. */
enum proxy_descriptor {
    PROXY_ORDERS = 3, /* on which it is sent CONTROL_NETWORK */
    PROXY_REQUESTS,   /* on which it asks */
    PROXY_PACKET_LOG, /* and on: the sockets of CONTROL_NETWORK, in that order */
    PROXY_QUERIES,
    PROXY_QUERIES6,
    PROXY_CONNECTIONS,
    PROXY_CONNECTIONS6,
    PROXY_OWN_PROGRAM,
    PROXY_MEMORY, /* a file in memory, for what the next proxy must know too */
    PROXY_DESCRIPTORS = 16,
};

/*
 * Runs `program` with no environment, terminal or descriptor of the caller's. It gets fds[N] as N, and
 * /dev/null where that is 0 or -1. Returns its pid.
 */
must_check pid_t helper_spawn(const char *program, const char *const *argv, const int *fds, int count,
                              struct error *err);
/* Its first step: takes a name, and lets go of the caller's working directory and signal mask. */
must_check int helper_begin(const char *name, struct error *err);

/* A build with sanitizers or coverage counters needs more as each program starts. */
#ifdef AGENTRT_INSTRUMENTED
#define TEST_CALLS                                                                                           \
    "open readlink getdents64 sigaltstack madvise personality uname gettid getrlimit sched_getaffinity umask ftruncate"
#define TEST_OUTPUT "/"
#else
#define TEST_CALLS ""
#define TEST_OUTPUT ""
#endif

/* A system call that is allowed only with such an argument, or one of `calls` that is denied with it. */
struct argument_rule {
    bool is_allowed;
    const char *name;
    uint32_t index;
    uint64_t mask, value;
};

/* All that a helper keeps. Under root it also takes a uid of its own. */
struct confinement {
    const char *calls; /* separated by spaces, beside those that every C program makes */
    const struct argument_rule *by_argument;
    size_t argument_rules;
    int cache; /* as in security/cache.h */

    bool is_unprivileged;  /* already, so that only the filter is left to load */
    uint32_t workload_uid; /* which it must not become */
    uint64_t capabilities;
    bool opens_files_as_root; /* by its file system uid alone, which a program that it runs does not get */
    const char *writable_directory; /* with that: the only place where Landlock lets it write; may be NULL */
    bool inspects_workload; /* which costs Landlock: that keeps a process from the memory and files of all
                               others */
};

must_check int helper_confine(const struct confinement *confinement, struct error *err);
/* The same uid and no capability, but no filter: for a process that goes on to run another program. */
must_check int helper_give_up_root(struct error *err);
/* For a parser that runs outside any sandbox's limits: a few compressed bytes can stand for any amount of
 * work. */
must_check int helper_limit_resources(struct error *err);
