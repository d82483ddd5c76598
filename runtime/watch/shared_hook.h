/*
 * The eBPF programs that the kernel runs at a tracepoint. That belongs to the whole host, so a set for each
 * container would make every event slower with each container. They share one instead, which finds a
 * container's maps by its cgroup's id. The set lasts for as long as a supervisor holds its links.
 */
#pragma once

#include <stdint.h>

#include "runtime/watch/records.h"
#include "specs/base/error.h"

#define HOOK_PROGRAMS 2
#define HOOK_TABLES 3

struct hook_names {
    const char *tracepoint;
    const char *programs[HOOK_PROGRAMS]; /* in the order in which they must be attached */
    /* A table has one map of each container, by its cgroup's id. Those that a hook lacks are NULL. */
    const char *tables[HOOK_TABLES];
};
extern const struct hook_names hook_names[WATCH_EVENTS];
/* The container's map that goes into each table. */
extern const char *const hook_entry_names[HOOK_TABLES];

/* Descriptors, or -1. */
struct shared_hook {
    int links[HOOK_PROGRAMS];
    int tables[HOOK_TABLES];
};
#define NO_HOOK ((struct shared_hook){{-1, -1}, {-1, -1, -1}})

/* Opens the oldest one. Creates that find none at the same moment make one each, which works too. */
bool shared_hook_find(enum watch_event event, struct shared_hook *hook);
void shared_hook_close(struct shared_hook *hook);

must_check int shared_hook_add(const struct shared_hook *hook, uint64_t cgroup_id,
                               const int maps[HOOK_TABLES], struct error *err);
/* Without this, the kernel keeps the container's maps until the hooks' last user has ended. */
void shared_hooks_remove(uint64_t cgroup_id);
