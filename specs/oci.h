/* config.json of the OCI runtime-spec 1.3, for Linux. Members are named after the spec's keys. */
#pragma once

#include "specs/oci_process.h"
#include "specs/oci_resources.h"

#define OCI_VERSION "1.3.0"

struct oci_id_mapping {
    uint32_t container_id, host_id, size;
};
struct oci_id_mappings LIST_OF(struct oci_id_mapping);

struct oci_mount {
    const char *destination, *type, *source;
    struct strings options;
    struct oci_id_mappings uid_mappings, gid_mappings;
    const char *place; /* "mounts[7]": where the bundle had it, however the list changes. NULL if added */
    const char *flag;  /* "--ro": the flag of `sandbox` that asked for it, or NULL */
};
struct oci_mounts LIST_OF(struct oci_mount);

struct oci_hook {
    const char *path;
    struct strings args, env;
    struct optional_int timeout;
};
struct oci_hook_list LIST_OF(struct oci_hook);

struct oci_hooks {
    struct oci_hook_list prestart, create_runtime, create_container, start_container, poststart, poststop;
};

struct oci_namespace {
    const char *type, *path;
};

struct oci_device {
    const char *type, *path;
    int64_t major, minor;
    struct optional_uint file_mode, uid, gid;
};

struct oci_seccomp_argument {
    uint32_t index;
    uint64_t value, value_two;
    const char *op;
};

struct oci_seccomp_rule {
    struct strings names;
    const char *action;
    struct optional_uint errno_ret;
    struct LIST_OF(struct oci_seccomp_argument) args;
};

struct oci_seccomp {
    const char *default_action;
    struct optional_uint default_errno_ret;
    struct strings architectures, flags;
    const char *listener_path, *listener_metadata;
    struct LIST_OF(struct oci_seccomp_rule) syscalls;
};

struct oci_time_offset {
    const char *clock;
    struct oci_time_span {
        int64_t secs;
        uint32_t nanosecs;
    } span;
};

struct oci_net_device {
    const char *host_name;
    struct oci_net_device_target {
        const char *name;
    } target;
};

struct oci_intel_rdt {
    const char *clos_id, *l3_cache_schema, *mem_bw_schema;
    struct strings schemata;
    bool enable_monitoring;
};

struct oci_memory_policy {
    const char *mode, *nodes;
    struct strings flags;
};

struct oci_personality {
    const char *domain;
    struct strings flags;
};

struct oci_linux {
    struct LIST_OF(struct oci_namespace) namespaces;
    struct oci_id_mappings uid_mappings, gid_mappings;
    struct LIST_OF(struct oci_time_offset) time_offsets;
    struct LIST_OF(struct oci_device) devices;
    struct LIST_OF(struct oci_net_device) net_devices;
    const char *cgroups_path;
    struct oci_resources resources;
    struct oci_intel_rdt *intel_rdt;
    struct oci_memory_policy *memory_policy;
    struct string_map sysctl;
    struct oci_seccomp *seccomp;
    const char *rootfs_propagation;
    struct strings masked_paths, readonly_paths;
    const char *mount_label;
    struct oci_personality *personality;
};

struct oci_root {
    const char *path;
    bool readonly;
};

struct oci_config {
    const char *oci_version;
    struct oci_root root;
    struct oci_mounts mounts;
    struct oci_process process;
    const char *hostname, *domainname;
    struct oci_hooks hooks;
    struct string_map annotations;
    struct oci_linux linux;
};

extern const struct shape oci_config_shape, oci_mount_shape, oci_hooks_shape, oci_seccomp_shape,
    oci_id_mapping_shape;

/* Reads and validates BUNDLE/config.json. Paths that the spec takes from the bundle become absolute. */
must_check int oci_config_load(struct arena *arena, const char *bundle, struct oci_config *config,
                               struct error *err);
/* What the shapes cannot say: rules that span members. Also gives each value one spelling. */
must_check int oci_config_validate(struct arena *arena, const char *bundle, struct oci_config *config,
                                   struct error *err);

/* The entry for a namespace type such as "pid", or NULL if the container inherits it. */
struct oci_namespace *oci_namespace_find(const struct oci_config *config, const char *type);
bool oci_namespace_is_new(const struct oci_config *config, const char *type);

/* `options` is separated by spaces. */
struct oci_mount oci_mount_new(struct arena *arena, const char *destination, const char *type,
                               const char *source, const char *options);
bool oci_mount_is_bind(const struct oci_mount *mount);
/* Its place in the bundle, or "mounts[DESTINATION]". */
const char *oci_mount_place(struct arena *arena, const struct oci_mount *mount);
/* What an error calls it: the flag that asked for it, since that user wrote no config, or else its place. */
const char *oci_mount_label(struct arena *arena, const struct oci_mount *mount);
/* The last mount at exactly this destination, or NULL. */
struct oci_mount *oci_mount_find(const struct oci_config *config, const char *destination);

/* The host's id for an id in the container. With no mappings they are the same. */
must_check bool oci_id_to_host(const struct oci_id_mappings *mappings, uint32_t id, uint32_t *host_id);
