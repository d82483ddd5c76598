/*
 * A checkpoint's directory, and CRIU, which saves and restores native containers
 * (docs/reference/checkpoint.md).
 *
 * What the directory holds is run with no further checks. So it must be the caller's alone, and its manifest
 * must name the same confinement that policy gives the container today.
 *
 * CRIU runs inside the container's network namespace and, at restore, its cgroup. It takes both for the
 * host's, and so leaves them as we made them.
 */
#pragma once

#include "libcontainer/launch/launch.h"
#include "runtime/state/saved_plan.h"

/* Made at create and kept in the state directory. A checkpoint's directory gets a copy. */
#define MANIFEST_FILE "checkpoint.json"
#define MANIFEST_VERSION 2
/* Two names in a manifest's confinement. */
#define MANIFEST_PINNED_PATHS "pinned paths"
#define MANIFEST_READONLY_PATHS "linux.readonlyPaths"
/* In a checkpoint's directory: where a tier's own program, such as runsc, keeps what it saves. */
#define TIER_STATE "engine-state"
#define DUMP_LOG "dump.log" /* in the work directory */
#define STREAMS 3

/* The flags of `checkpoint` and `restore`. */
struct checkpoint {
    const char *path, *work_path; /* absolute, once the directories are open */
    bool leave_running, tcp_established, file_locks;

    int directory, work;
};

/* What a native container has from outside, and CRIU therefore must be given again at restore. */
struct externals {
    struct strings streams; /* CRIU's names for the first stdin, stdout and stderr */
    struct strings mounts;  /* by their places in the container */
};

struct manifest {
    uint32_t version;
    struct string_map confinement; /* what a restored process brings along, as JSON text by its name */
    struct externals externals;
};

extern const struct shape manifest_shape;

/* These two open both directories, and check that a container with this config cannot reach them. */
must_check int checkpoint_create(struct arena *arena, struct checkpoint *checkpoint,
                                 const struct oci_config *config, struct error *err);
must_check int checkpoint_open(struct arena *arena, struct checkpoint *checkpoint,
                               const struct oci_config *config, struct manifest *manifest, struct error *err);
must_check int checkpoint_write_manifest(struct arena *arena, const struct checkpoint *checkpoint,
                                         const struct manifest *manifest, struct error *err);
/* After a failure: removes all but the log. */
void checkpoint_discard(const struct checkpoint *checkpoint);

/*
 * CRIU's names for the caller's stdio, with NULL for each that is neither a pipe nor the null device. At a
 * restore, `saved` holds the checkpoint's names. Otherwise it is empty.
 */
struct strings criu_name_streams(struct arena *arena, const struct strings *saved);
/* Checks that every process and bind would come back, then saves. If that fails, the container runs on. */
must_check int criu_save(const struct container *container, const struct checkpoint *checkpoint,
                         const struct oci_config *config, struct manifest *manifest, struct error *err);
/* For struct launch_extras: turns the launch of an init into a restore. */
struct restorer *criu_restorer(struct arena *arena, const struct checkpoint *checkpoint,
                               const struct externals *saved);

static inline bool stream_is_pipe(const char *name)
{
    return text_after(name, "pipe:");
}

static inline bool checkpoint_uses_criu(const struct profile *profile)
{
    return profile->checkpoint && profile->isolation == ISOLATION_NATIVE;
}
