/*
 * Checkpoints of the native tier, by CRIU (docs/checkpoint.md). CRIU runs inside the container's network
 * namespace and, at restore, its cgroup. So it takes both for the host's, and leaves them as we made them.
 */
#pragma once

#include "runtime/isolation/backend.h"

#define STREAMS 3

/* What a container has from outside, and CRIU therefore is given again at restore. */
struct externals {
    struct strings streams; /* CRIU's names for the first stdin, stdout and stderr */
    struct strings mounts;  /* by their places in the container */
};

extern const struct backend native_backend;

/* Whether the container does without what CRIU cannot carry: Landlock, and the baseline's listener. */
bool native_is_checkpointable(const struct saved_plan *saved);

/* Whether a descriptor is the top of a mount. */
bool native_is_mount(int fd);

/* At create: names the caller's stdio, or refuses it. `saved` is NULL but for a restore. */
void native_name_streams(struct plan *plan, const struct externals *saved, struct externals *externals);
/* Before the dump: lists the mounts, and checks that every process and bind would come back. */
must_check int native_survey(const struct container *container, const struct oci_config *config,
                             struct externals *externals, struct error *err);
/* If it fails, the container runs on. */
must_check int native_dump(const struct container *container, const struct checkpoint *checkpoint,
                           const struct externals *externals, struct error *err);
/* Turns the launch of an init into a restore. */
void native_plan_restore(struct launch *launch, const struct checkpoint *checkpoint,
                         const struct externals *saved);

static inline bool stream_is_pipe(const char *name)
{
    return text_after(name, "pipe:");
}
