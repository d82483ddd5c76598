/* How the supervisor and agentrt-egress are started, and how each confines itself. */
#pragma once

#include <sys/types.h>

#include "specs/base/error.h"
#include "specs/base/list.h"

/* A Unix socket with a name in a state folder. */
must_check int helper_bind(int folder, const char *name, int type, struct error *err);
/*
 * With no environment, terminal or descriptor of the caller's: it gets fds[N] as N, and /dev/null for -1.
 * Returns its pid.
 */
must_check pid_t helper_spawn(const char *const *argv, const int *fds, int count, struct error *err);
/* Its first step. */
must_check int helper_leave_caller(struct error *err);

#define LOW_HALF UINT64_C(0xffffffff) /* all that the kernel reads of an int argument */

/* A call that is allowed only with such an argument, or one of `calls` that is denied with it. */
struct argument_rule {
    bool is_allowed;
    const char *name;
    uint32_t index;
    uint64_t mask, value;
};

/* All that it keeps. */
struct confinement {
    uint32_t workload_uid; /* which it must not become */
    uint64_t capabilities;
    const char *calls; /* separated by spaces */
    const struct argument_rule *by_argument;
    size_t argument_rules;
    int readable; /* the folder in which it may open files, or -1 if `calls` open none */
    int cache;    /* as in seccomp_cache.h */
};

must_check int helper_confine(const struct confinement *confinement, struct error *err);
