/* What policy makes of a config: the changes, the refusals, and what it asks of the mechanism. */
#pragma once

#include "libcontainer/launch/launch.h"
#include "specs/policy.h"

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

/* What every process of a container is held to. It is saved at create, for exec and update. */
struct terms {
    uint32_t version;
    const char *profile_name;
    struct profile profile;
    struct policy_audit audit; /* with its path filled in */
    bool forbids_setuid_bits;  /* because a folder of root's is mapped to the workload */
    bool has_agent_folder;
    const char *policy_path;        /* for `policy reload`; NULL if there was no file */
    const char *resolv_conf;        /* the host's path of the one to trust; NULL in mode `open` */
    bool lets_root_resolve;         /* as in struct gate_options */
    const char *engine;             /* of the tier; NULL for `native` */
    struct string_map placeholders; /* by variable; it has a broker if it has any */
    bool has_no_engine;             /* these two as in struct runtime, for `policy reload` */
    struct strings also_allowed;
};

#define TERMS_FILE "policy.json"
#define AGENT_FOLDER_INSIDE "/run/agentrt"
#define INIT_IN_CONTAINER "/dev/agentrt-init"
#define TRUST_INSIDE "/dev/agentrt-ca.pem"

extern const struct shape terms_shape;

struct verdict {
    struct arena *arena;
    struct terms terms;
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
void verdict_change(struct verdict *verdict, const char *rule, const char *path, struct json *from,
                    struct json *to);
/* The message is "what; what to do instead". */
void verdict_refuse(struct verdict *verdict, const char *rule, const char *path, const char *format, ...)
    printf_like(4, 5);
void verdict_note(struct verdict *verdict, const char *format, ...) printf_like(2, 3);

/* "refused by policy [RULE]: ..." */
const char *refusal_text(struct arena *arena, const struct refusal *refusal);
/* The first refusal as an error, if there is one. */
must_check int verdict_check(const struct verdict *verdict, struct error *err);
