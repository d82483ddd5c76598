/*
 * All that policy needs to know about the host and the image. The survey gathers it, so that the
 * rules themselves are pure functions, which tests can feed any host.
 */
#pragma once

#include "libcontainer/launch/launch.h"
#include "specs/policy.h"

/* Paths within the bind are relative to it. */
struct source_facts {
    const char *path;         /* as the config has it */
    struct strings names;     /* every clean path by which the host reaches the same file, links resolved */
    struct strings shown;     /* host folders that are mounted somewhere below it */
    struct stat status;       /* zeroed if it does not exist */
    bool is_kernel_interface; /* on procfs, sysfs or their like */
    bool is_control_socket;   /* the same file as one, whatever its name */

    const char *credential_folder; /* the name of one directly inside */
    struct strings sockets, listening_sockets;
    bool lacks_listener_list;
    struct strings sensitive; /* existing files that the host later runs or trusts, and closed folders */
};

enum folder_content {
    FOLDER_MISSING,
    FOLDER_EMPTY,
    FOLDER_SMALL, /* quick to copy */
    FOLDER_LARGE,
};

struct image_folder {
    const char *path;
    enum folder_content content;
};

struct device_number {
    bool is_block;
    int64_t major, minor;
};

struct facts {
    bool is_rootless, is_cgroup_v2, has_apparmor_profile;
    bool can_limit_memory, can_limit_cpu, can_limit_pids;
    uint64_t cpus_above; /* see cgroup_cpus_above */
    uint32_t own_uid;
    int host_namespaces;          /* CLONE_NEW* of those joined by a path that leads to the host's */
    struct strings own_paths;     /* our state, policy, secrets and audit log */
    struct strings trusted_paths; /* our programs, engines and roots, which may be read but not changed */
    struct LIST_OF(struct device_number) allowed_devices;
    struct source_facts root;
    struct LIST_OF(struct source_facts) sources;

    bool root_takes_mount_points;
    const char *passwd, *group; /* the image's; "" if missing, NULL if not to be replaced */
    struct LIST_OF(struct image_folder) folders;
};

struct survey {
    struct arena *arena;
    const struct oci_config *config;
    const struct profile *profile;
    struct sources *sources;
    const struct namespaces *namespaces;
    const struct cgroup *cgroup; /* NULL if none is planned: then every limit counts as possible */
    bool is_rootless;
    struct strings own_paths, trusted_paths;
};

/* What cannot be opened is judged by its path. Creating the container then fails on it. */
must_check int survey_host(const struct survey *survey, struct facts *facts, struct error *err);

/* Adds where a path leads, and each link on the way: whoever can replace one chooses the file. */
void survey_way_to(struct arena *arena, const char *path, struct strings *places);

const struct source_facts *facts_of_source(const struct facts *facts, const char *path);
enum folder_content facts_of_folder(const struct facts *facts, const char *path);
