/* `process` of the OCI runtime-spec 1.3, which is also the document that `exec` takes. */
#pragma once

#include "specs/shape.h"

/* (uid_t)-1 means "leave unchanged" to the kernel, which for us would mean "stay root". */
#define OCI_MAX_ID (UINT32_MAX - 1)

#define USUAL_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

struct oci_ids LIST_OF(uint32_t);

struct oci_user {
    uint32_t uid, gid;
    struct optional_uint umask;
    struct oci_ids additional_gids;
};

struct oci_capabilities {
    struct strings bounding, effective, permitted, inheritable, ambient;
};

struct oci_rlimit {
    const char *type;
    uint64_t soft, hard;
};

struct oci_console_size {
    uint32_t height, width;
};

struct oci_scheduler {
    const char *policy;
    int32_t nice, priority;
    struct strings flags;
    uint64_t runtime, deadline, period;
};

struct oci_io_priority {
    const char *class;
    int32_t priority;
};

struct oci_cpu_affinity {
    const char *initial, *final;
};

struct oci_process {
    bool terminal;
    struct oci_console_size console_size;
    struct oci_user user;
    struct strings args, env;
    const char *cwd;
    struct oci_capabilities *capabilities;
    struct LIST_OF(struct oci_rlimit) rlimits;
    bool no_new_privileges;
    const char *apparmor_profile, *selinux_label;
    struct optional_int oom_score_adj;
    struct oci_scheduler *scheduler;
    struct oci_io_priority *io_priority;
    struct oci_cpu_affinity exec_cpu_affinity;
};

extern const struct shape oci_process_shape, oci_user_shape, oci_capabilities_shape, oci_id_shape;

/* The value of a variable, or NULL. Of two entries the later one counts, as under runc. */
const char *oci_env_get(const struct oci_process *process, const char *name);
void oci_env_set(struct arena *arena, struct oci_process *process, const char *name, const char *value);

must_check int oci_process_validate(const struct oci_process *process, struct error *err);
