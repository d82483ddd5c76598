/*
 * The isolation tiers (docs/isolation.md). Every container is built natively: namespaces, cgroup, file tree,
 * gate and supervisor. A stronger tier then has its engine run as that container's process, in a root of the
 * host's programs with the container's tree at WORKLOAD_ROOT. So the lifecycle is the same for all of them.
 */
#pragma once

#include "libcontainer/launch/launch.h"
#include "runtime/lifecycle/checkpoint.h"
#include "runtime/plan/plan.h"
#include "runtime/state/container.h"

/* An engine's saved state is one file, in this folder of the checkpoint or, at a restore, of the carrier. */
#define ENGINE_STATE "engine-state"
#define ENGINE_STATE_FILE "checkpoint.img"
#define DUMP_LOG "dump.log" /* in the work folder */

#define CARRIER_FOLDER "carrier" /* in the state folder: its root */

/* For one init or exec: what is to run, and what runs it. */
struct carriage {
    struct arena *arena;
    const struct container *container;
    const struct saved_plan *saved;
    const struct oci_config *config;   /* the container's effective one */
    const struct oci_process *process; /* hardened */
    const char *engine;                /* on the host, and the same path in the carrier */

    /*
     * For the tier to complete. It starts as the workload's user, with no capabilities, no environment and
     * no arguments. It has /proc, /dev, a /tmp of its own and the host's programs, all but /tmp read-only.
     */
    struct oci_config *carrier;
    int root;                            /* the carrier's, to put files in; -1 for an exec */
    struct launch_extras *confining;     /* starts with the baseline and Landlock */
    const struct checkpoint *checkpoint; /* the flags, for the hooks `checkpoint` and `restore` */
    const char *reaper;                  /* in the container: the init that the profile asks for, or NULL */
    int inherited_fds;                   /* as in struct launch */
};

struct backend {
    const char *name;
    const char *engines; /* the programs that can serve, separated by spaces; NULL for `native` */
    const char *remedy;  /* if there is none */
    /* The rest may be NULL. For doctor and create: all else that it needs. `detail` is what it would use. */
    int (*check)(struct arena *arena, const struct profile *profile, const char *engine, const char **detail,
                 struct error *err);
    /* Refuses what it could not do as the hardened config and the profile promise. */
    void (*judge)(struct plan *plan, const struct oci_config *config);
    int (*carry_init)(struct carriage *carriage, struct error *err);
    int (*carry_exec)(struct carriage *carriage, struct error *err);
    /*
     * In place of carry_exec. The process writes the state to its stdout, which is that file, and ends with
     * 0. Its stderr is the log. The container is deleted afterwards, unless it is to be left running.
     */
    int (*checkpoint)(struct carriage *carriage, struct error *err);
    /* After carry_init. The process is to go on from /ENGINE_STATE/ENGINE_STATE_FILE, which it can read. */
    int (*restore)(struct carriage *carriage, struct error *err);
    /* Fails if the running container could not take on this profile's network. */
    int (*check_reload)(const struct container *container, const struct profile *profile, struct error *err);
};

/* Ends with NULL. */
extern const struct backend *const backends[];

const struct backend *backend_of(const struct profile *profile);
/* Finds the engine, from the profile or in the usual folders, and checks the tier. */
must_check int backend_check(struct arena *arena, const struct backend *backend,
                             const struct profile *profile, const char **engine, const char **detail,
                             struct error *err);
/* Fills in the terms' engine, or refuses. */
void backend_judge(struct plan *plan, const struct oci_config *config);
/* Has the container's tier carry a launch that is otherwise ready to be planned. `checkpoint` may be NULL. */
must_check int backend_carry(const struct container *container, const struct saved_plan *saved,
                             const struct checkpoint *checkpoint, struct launch *launch, struct error *err);

/* For the tiers: shows one of the host's files or folders at `destination`, read-only. */
void carriage_show(struct carriage *carriage, const char *path, const char *destination);
/* Makes one of our helper programs the carrier's program. Its arguments can then be added. */
must_check int carriage_run_helper(struct carriage *carriage, const char *name, struct error *err);
