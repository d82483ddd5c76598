/*
 * The plan: all that is decided about a container, or about one exec or update of it.
 *
 *     config, policy, flags -> survey (opens, reads) -> facts -> plan_make (pure) -> const struct plan
 *
 * The lifecycle carries a plan out and `explain` shows it. Neither changes it. So a new feature is a field
 * here, a rule that fills it (make.c lists the rules), and a step that carries it out (lifecycle/create.c).
 * Its policy key is declared in specs/policy.c and the schema beside it, and the rule finds it in
 * `saved.profile`.
 */
#pragma once

#include "runtime/plan/facts.h"
#include "specs/rule_names.h"

struct change {
    const char *rule, *path;
    struct json *from, *to;
};

struct refusal {
    const char *rule, *path, *message;
};

/* An engine's empty volume, and who is to own it on disk. */
struct new_volume {
    const char *source;
    uint32_t uid, gid;
};

/* A session's HOME, and who is to own it on disk. */
struct session_home {
    const char *source, *place;
    uint32_t uid, gid;
    bool is_layered; /* `source` is the upper layer of an overlay on a snapshot's HOME */
};

struct changes LIST_OF(struct change);
struct refusals LIST_OF(struct refusal);

struct plan {
    struct arena *arena;

    /* What is to be done. */
    struct oci_config config;    /* the effective one, with every mount. For an exec, with that process */
    struct planned_files files;  /* in the state directory */
    struct saved_plan saved;     /* the profile and the tier, and what else later verbs need */
    struct launch_extras launch; /* the seccomp baseline, Landlock, and the outer config of a tier */
    struct rootfs_extras rootfs;
    const char *reaper; /* the path of agentrt-init in the container, if that is to be its pid 1 */
    /*
     * Which range of host ids is free is known only once it is claimed, and a refused container claims
     * nothing. So the id maps are planned with FIRST_ID_RANGE, and plan_with_id_range puts in the real one.
     */
    bool needs_id_range;
    const char *pod; /* whose containers share that range, or NULL */
    struct LIST_OF(struct new_volume) new_volumes;
    struct session_home session_home;
    const char *session_root; /* the directory that keeps the root's changes, or NULL */
    struct strings scratch_directories;
    struct strings watched_binds; /* the destinations of those in which changed files are logged */
    struct workspaces workspaces;
    bool shows_configs;        /* the private copies of Git's, at CONFIGS_INSIDE */
    bool repeats_device_rules; /* after the hooks, which could have allowed more */
    const char *failing_sudo;  /* the name of such a program, if the process is about to run it in vain */
    struct manifest manifest;  /* if the profile has checkpoints */
    struct oci_resources changed_limits; /* for an update */

    /* Why, and why not. Nothing of a plan with a refusal is carried out. */
    struct changes changes;
    struct refusals refusals;
    struct strings notes;    /* for `explain` */
    struct strings advice;   /* the notes that `sandbox` prints too, as its user has no bundle to explain */
    struct strings warnings; /* protection that this host cannot give. `create` prints these too */
};

/*
 * These are pure: they know the host only by the facts. The plan takes over the lists in the documents that
 * it is given, so the caller must not use those afterwards. `saved` is NULL in bare-runtime.
 */
const struct plan *plan_make(struct arena *arena, const struct facts *facts, struct oci_config config);
const struct plan *plan_exec(struct arena *arena, const struct facts *facts, const struct saved_plan *saved,
                             struct oci_config config, struct oci_process process);
const struct plan *plan_update(struct arena *arena, const struct saved_plan *saved, struct oci_config config,
                               struct oci_resources update);
const struct plan *plan_checkpoint(struct arena *arena, const struct saved_plan *saved,
                                   const struct checkpoint *checkpoint);
/* A copy of the plan, whose id maps use the range that starts at `first`. */
const struct plan *plan_with_id_range(const struct plan *plan, uint32_t first);

/* "refused by policy [RULE]: ..." */
const char *refusal_text(struct arena *arena, const struct refusal *refusal);
/* The first refusal as an error, if there is one. */
must_check int plan_check(const struct plan *plan, struct error *err);

/* The rest is for the rules, while a plan is being made. */
struct plan *plan_new(struct arena *arena, const struct saved_plan *saved, struct oci_config config);
/* `from` and `to` may be NULL. */
void plan_change(struct plan *plan, const char *rule, const char *path, struct json *from, struct json *to);
/* The same for two values of one shape, of which `from` may be NULL. It records nothing if they are equal. */
void plan_change_value(struct plan *plan, const char *rule, const char *path, const struct shape *shape,
                       const void *from, const void *to);
/* The message is "what; what to do instead". */
void plan_refuse(struct plan *plan, const char *rule, const char *path, const char *format, ...)
    printf_like(4, 5);
#define plan_note(plan, ...) strings_add_format((plan)->arena, &(plan)->notes, __VA_ARGS__)
#define plan_warn(plan, ...) strings_add_format((plan)->arena, &(plan)->warnings, __VA_ARGS__)
/* A note that is also advice. */
void plan_advise(struct plan *plan, const char *format, ...) printf_like(2, 3);
