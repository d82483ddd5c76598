/*
 * The isolation tiers (docs/explanation/isolation.md). Every container is built natively: namespaces, cgroup,
 * file tree, gate and supervisor. A stronger tier then runs its own program, such as runsc or QEMU, as that
 * container's process. The program gets an outer root, which holds the host's programs, and the container's
 * tree at WORKLOAD_ROOT. So a tier is a function from one plan to another, and the lifecycle is the same for
 * all.
 */
#pragma once

#include "runtime/plan/plan.h"

#define OUTER_ROOT "carrier" /* in the state directory. Running containers have it under this name */

struct tier_request {
    bool is_dry_run; /* the survey must run no program */
    bool is_in_pod;
};

struct tier {
    const char *name;
    bool has_checkpoints;

    /* The rest is NULL for `native`. */
    const char *program, *remedy; /* the program's name, and what to do if it is missing */
    const char *helpers;          /* our programs that the outer root has in "/", separated by spaces */
    /* Optional: checks whatever else the tier needs of the host, and adds to the facts. */
    int (*survey)(struct arena *arena, const struct profile *profile, struct tier_request request,
                  struct tier_facts *facts, struct error *err);

    /*
     * Both are pure. They refuse what the tier could not do as the plan promises, and complete the outer
     * config, `plan->launch.outer`. That starts as the workload's user, with no capabilities, environment or
     * arguments, under the workload's baseline and Landlock. All but its /tmp is read-only. Its host name is
     * the one for the tier's kernel.
     */
    void (*plan_container)(struct plan *plan, const struct facts *facts);
    void (*plan_exec)(struct plan *plan, const struct facts *facts);

    /*
     * Optional, for a tier with a kernel of its own: hands the workload's compiled seccomp filters to that
     * kernel. `directory` is the state directory, or -1 for an exec. `launcher` is about to be started.
     */
    int (*pass_filters)(const struct plan *plan, const struct seccomp_filters *filters, int directory,
                        struct oci_process *launcher, struct error *err);
    /* Optional: fails if the running container could not take on this profile's network. */
    int (*check_reload)(const struct container *container, const struct profile *profile, struct error *err);
};

const struct tier *tier_of(const struct profile *profile);
/* Finds the program of the profile's tier, and all else that the outer root is to show. */
struct tier_facts tier_survey(struct arena *arena, const struct profile *profile,
                              struct tier_request request);
void tier_plan_container(struct plan *plan, const struct facts *facts);
void tier_plan_exec(struct plan *plan, const struct facts *facts);

/* For the tiers. The message follows "the tier NAME". */
#define tier_refuse(plan, path, ...)                                                                         \
    plan_refuse(plan, RULE_PROFILE, path, "the tier %s %s", tier_of(&(plan)->saved.profile)->name,           \
                arena_format((plan)->arena, __VA_ARGS__))
/* Adds a read-only bind of one of the host's files or directories. */
void tier_show(struct arena *arena, struct oci_mounts *mounts, const char *path, const char *destination);
/* Hides a place in the container's tree from the tier's program, if the config has a mount there. */
void tier_mask(struct plan *plan, const char *destination);
/* Appends to the outer process's arguments. The list ends with NULL. */
void tier_add_arguments(struct plan *plan, const char *const *arguments);
