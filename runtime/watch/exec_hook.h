/*
 * The eBPF programs that the kernel runs at each execve. A tracepoint belongs to the whole host, so a set for
 * each container would make every execve slower with each container. They share one instead, which finds a
 * container's maps by its cgroup's id. The set lasts for as long as a supervisor holds its links.
 */
#pragma once

#include <stdint.h>

#include "specs/base/error.h"

#define EXEC_HOOK_PROGRAMS 2

/* Descriptors, or -1. */
struct exec_hook {
    int links[EXEC_HOOK_PROGRAMS];
    int rings, losses; /* a container's map of that kind, by its cgroup's id */
};
#define NO_EXEC_HOOK ((struct exec_hook){{-1, -1}, -1, -1})

/* In the order in which they must be attached. */
extern const char *const exec_hook_programs[EXEC_HOOK_PROGRAMS];

/* Opens the oldest that is attached. Creates that find none at the same moment make one each, which works
 * too. */
bool exec_hook_find(struct exec_hook *hook);
void exec_hook_close(struct exec_hook *hook);

must_check int exec_hook_add(const struct exec_hook *hook, uint64_t cgroup_id, int ring, int losses,
                             struct error *err);
/* Without this, the kernel keeps the container's maps until the hook's last user has ended. */
void exec_hook_remove(uint64_t cgroup_id);
