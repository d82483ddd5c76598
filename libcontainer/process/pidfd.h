/* Processes by descriptor, so that a reused pid is never mistaken for ours. */
#pragma once

#include <sys/types.h>

#include "specs/base/error.h"
#include "specs/base/list.h"

/* As fork, with CLONE_* flags, into a v2 cgroup unless that is -1. `pidfd` may be NULL. */
must_check pid_t process_clone(int flags, int cgroup, int *pidfd);
/* When it started, in clock ticks since boot. False if it is gone, or has ended and is not yet reaped. */
must_check bool process_start_time(pid_t pid, uint64_t *ticks);
/* The init of a pid namespace stays in this state until every other process there has been reaped. */
must_check bool process_is_exiting(pid_t pid);

/* -1 if it has been reaped. */
pid_t process_pid_of(int pidfd);

/* These fail with -1 and errno. */
must_check int process_open(pid_t pid);
/* The same, but ESRCH unless it is the live process that started at that time. */
must_check int process_open_checked(pid_t pid, uint64_t start_time);
must_check int process_signal(int pidfd, int signal);

/* Whether it ended within the time; -1 waits for ever. */
must_check bool process_await_end(int pidfd, int milliseconds);
/* Reaps a child. Its exit code, or 128 plus the signal, as a shell has it; -1 if it is not our child. */
int process_reap(pid_t pid);

/* /proc/PID/stat, indexed by the field numbers of proc_pid_stat(5), from 3 on. Empty if the process is gone.
 */
struct strings process_read_stat(struct arena *arena, const char *pid);
/* One of those fields that holds a pid. -1 if the process is gone, or the field has none. */
pid_t process_stat_pid(pid_t pid, size_t field);
