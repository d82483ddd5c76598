/* What policy makes of a config: the changes, the refusals, and what it asks of the mechanism. */
#pragma once

#include "libcontainer/launch/launch.h"
#include "runtime/state/saved_plan.h"

struct change {
    const char *rule, *path;
    struct json *from, *to;
};

struct refusal {
    const char *rule, *path, *message;
};

struct changes LIST_OF(struct change);
struct refusals LIST_OF(struct refusal);

/* A file of our own making, shown read-only in the container. */
struct injected_file {
    const char *destination, *content;
};

struct plan {
    struct arena *arena;
    struct saved_plan saved;
    struct strings demanded_limits; /* keys of those that the operator set, which must be enforced */
    struct changes changes;
    struct refusals refusals;
    struct strings notes;    /* for explain */
    struct strings warnings; /* protection that this host cannot give: said at create too */

    struct rootfs_extras rootfs;
    bool
        needs_id_range; /* the config's maps hold FIRST_ID_RANGE until the container has a range of its own */
    struct LIST_OF(struct injected_file) files;
    struct strings trusted_files; /* in the container: what TRUST_VARIABLES named */
};

/* `from` and `to` may be NULL. */
void plan_change(struct plan *plan, const char *rule, const char *path, struct json *from, struct json *to);
/* The message is "what; what to do instead". */
void plan_refuse(struct plan *plan, const char *rule, const char *path, const char *format, ...)
    printf_like(4, 5);
void plan_note(struct plan *plan, const char *format, ...) printf_like(2, 3);

/* "refused by policy [RULE]: ..." */
const char *refusal_text(struct arena *arena, const struct refusal *refusal);
/* The first refusal as an error, if there is one. */
must_check int plan_check(const struct plan *plan, struct error *err);
