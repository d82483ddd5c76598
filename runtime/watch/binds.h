/* Finds the mounts in which `watch` reports changed files. */
#pragma once

#include <sys/types.h>

#include "specs/base/error.h"
#include "specs/base/list.h"

struct watched_mount {
    const char *point;         /* in the container */
    const char *device, *root; /* as in the mount table */
    bool is_overlay;
    int fd; /* its top */
};
struct watched_mounts LIST_OF(struct watched_mount);

/*
 * Opens each writable mount at or below these destinations, once `init` has entered its root and before the
 * workload runs. The caller closes them, also after a failure.
 */
must_check int watched_mounts_open(struct arena *arena, pid_t init, const struct strings *destinations,
                                   struct watched_mounts *mounts, struct error *err);
