/* The part of a plan that outlasts `create`: exec, update, reload and the supervisor go by it. */
#pragma once

#include "runtime/state/container.h"
#include "specs/policy.h"

struct saved_plan {
    uint32_t version;
    const char *profile_name;
    struct profile profile;
    struct policy_audit audit; /* with its path filled in */
    bool forbids_setuid_bits;  /* because a folder of root's is mapped to the workload */
    bool has_agent_folder;
    const char *policy_path;        /* for `policy reload`; NULL if there was no file */
    const char *resolv_conf;        /* the host's path of the one to trust; NULL in mode `open` */
    bool lets_root_resolve;         /* as in struct gate_options */
    const char *tier_program;       /* such as runsc; NULL for `native` */
    struct string_map placeholders; /* by variable; it has a broker if it has any */
    bool has_no_engine;             /* these two are as in struct plan_request */
    struct strings also_allowed;
};

#define SAVED_PLAN_FILE "policy.json"
#define AGENT_FOLDER_INSIDE "/run/agentrt"
#define LIMITS_FILE "limits.json" /* these two are in there */
#define DEADLINE_FILE "deadline"
#define INIT_IN_CONTAINER "/dev/agentrt-init"
#define TRUST_FILE "ca.pem" /* in the state directory */
#define TRUST_INSIDE "/dev/agentrt-ca.pem"

extern const struct shape saved_plan_shape;

/* Later changes to the policy file do not reach a container's saved plan, except by `policy reload`. */
must_check int saved_plan_load(const struct container *container, struct saved_plan *saved,
                               struct error *err);
