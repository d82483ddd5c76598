/*
 * One command in a container of its own, with no engine and no bundle. The config is made here, and then
 * is planned and carried out like any other. docs/reference/sandbox.md is the manual.
 */
#pragma once

#include "runtime/sandbox/front.h"
#include "runtime/sandbox/session.h"

enum sandbox_exit {
    SANDBOX_TIMED_OUT = 124,
    SANDBOX_FAILED = 125,
    SANDBOX_CANNOT_EXECUTE = 126,
    SANDBOX_NOT_FOUND = 127,
};

struct sandbox_outcome {
    int exit_code, signal;
    bool timed_out, oom_killed;
    uint64_t wall_milliseconds;
    struct optional_uint cpu_milliseconds, peak_memory; /* unknown without a cgroup */
    struct json *denials;                               /* as in struct history */
    const char *review; /* its folder, if there is one whose changes are to be listed now */
};

/*
 * Completes a request that holds the caller's flags, and makes `runtime` follow it. If it names a session,
 * that is left open and locked. Call this before any fork.
 */
must_check int sandbox_prepare(struct runtime *runtime, struct sandbox_request *request,
                               struct session *session, struct error *err);
/* For a later run with a request that was prepared. It repeats the checks whose result a workload can change.
 */
must_check int sandbox_prepare_again(const struct runtime *runtime, struct sandbox_request *request,
                                     struct session *session, struct error *err);
/* In the worker of `front`. A command that fails, or cannot be found, is an outcome and no error. */
must_check int sandbox_run(const struct runtime *runtime, const struct sandbox_request *request,
                           struct session *session, struct front *front, struct sandbox_outcome *outcome,
                           struct error *err);
/* Asks all processes of a locked session to end, kills them after two seconds, and removes its container. */
must_check int session_stop(struct session *session, bool *was_running, struct error *err);
/*
 * Call this as soon as a session has ended, so that what the host changes from then on is told from what it
 * changed before. Returns whether its review has changes.
 */
bool session_finish_review(const struct session *session);
