/*
 * All that the rules need to know about the request, the policy, the host and the image. The survey gathers
 * it, so that the rules are pure functions, which tests can feed any host.
 */
#pragma once

#include "runtime/checkpoint/checkpoint.h"
#include "runtime/plan/conflicts.h"
#include "runtime/plan/protected.h"
#include "runtime/state/files.h"
#include "runtime/state/saved_plan.h"

#define SANDBOX_HOSTS "127.0.0.1 localhost sandbox\n::1 localhost\n"
#define SANDBOX_RESOLVER "nameserver 127.0.0.1\n"
/* In a session's files. */
#define SESSION_HOME "home"
#define SESSION_HOME_CHANGES "home-changes" /* in place of that, over a snapshot's */
#define SESSION_ROOT "root"
#define SESSION_REVIEW "review"
#define SESSION_UNSETTLED "unsettled" /* a file, from the start of a run until its workspaces are settled */

/* The rlimits that let a process run ahead of the host's, each with the highest value that does not. */
#define PRIORITY_LIMITS 2
extern const struct priority_limit {
    const char *type;
    unsigned resource;
    uint64_t highest;
} priority_limits[PRIORITY_LIMITS];

/* A directory of a snapshot, and who owns it on disk. */
struct stored_layer {
    const char *path;
    uint32_t uid, gid;
};
struct stored_layers LIST_OF(struct stored_layer);

/* What the caller asks for beside the config. */
struct plan_request {
    const char *id;
    int inherited_fds; /* as in struct launch */
    bool no_pivot;
    bool is_dry_run;               /* for `explain`: the survey must run no program */
    struct checkpoint *checkpoint; /* for create, the one to restore; for exec, the one to take; or NULL */

    /* For `sandbox`, where we are the engine. */
    bool has_no_engine;
    struct strings also_allowed;        /* beside the profile's network.allow */
    struct profile_credentials secrets; /* beside the profile's credentials */
    bool has_image;                     /* root.path is the user's directory, which must stay as it is */
    bool has_cached_image; /* or it is ours, in the cache of images, which no other root may be */
    const char *workspace; /* the destination of its bind, or NULL */
    const char *review;    /* the directory that takes the changes to that, or NULL */
    bool also_asks;        /* as network.ask, if the profile does not */
    struct saved_ports ports;
    struct saved_recording recording;
    const struct agent *agent; /* the preset whose limits apply, or NULL */
    const char *git_config;    /* the content of /etc/gitconfig, or NULL */

    /* For a sandbox that starts from a snapshot. */
    struct stored_layers root_layers, home_layers; /* topmost first */
    bool discards_review; /* `review` is the snapshot's, and what the workload adds to it is not kept */

    /* For a session of `sandbox`. */
    const char *session, *session_files; /* its name, and the directory for all that the workload adds */
    uint64_t disk;                       /* --disk, or 0 */
    struct string_map placeholders;      /* those of earlier runs */
};

/* Paths within the bind are relative to it. */
struct source_facts {
    const char *path;           /* as the config has it */
    struct strings names;       /* every clean path by which the host reaches the same file, links resolved */
    struct strings shown;       /* host folders that are mounted somewhere below it */
    struct stat status;         /* zeroed if it does not exist */
    bool is_kernel_interface;   /* on procfs, sysfs or their like */
    bool is_control_socket;     /* the same file as one, whatever its name */
    bool is_in_memory;          /* on a tmpfs */
    uint64_t tmpfs_size;        /* in bytes */
    bool is_in_container_layer; /* of Docker's, which keeps images in the same places */

    /* Gathered only for an engine's volume, and from a bounded number of its files. */
    struct volume_facts {
        bool is_closed_to_host_users; /* so that none could run a setuid program in it */
        bool is_empty;
        bool has_files_of_owner; /* of whoever owns the volume itself */
        bool has_private_files;  /* of that owner's, which others may not read */
    } volume;

    const char *credential_folder; /* the name of one directly inside */
    struct strings sockets, listening_sockets;
    bool lacks_listener_list;
    struct strings leftover_sockets; /* of an earlier workload, so that their names mean nothing */
    enum search_depth depth;         /* 0 if it is no directory */
    struct protected_files found;

    /* For a linked worktree or a submodule: its Git directory, which is surveyed as a source too. */
    const char *git_directory;
    /* For that source: the checkout that needs it. */
    const char *checkout;
    bool is_submodule;

    /* Gathered only for `"user": "same-ids"`. */
    bool lacks_idmap;           /* the kernel cannot idmap it, or a mount below it */
    bool is_mounted_volume;     /* the top of a mount, other than a tmpfs */
    bool is_privileged_program; /* setuid, setgid or with file capabilities */
    bool is_open_to_all;        /* a user of the host other than root can reach it */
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

/* What a tier other than `native` needs of the host. */
struct tier_facts {
    const char *problem;      /* why the tier cannot run here, or NULL */
    const char *program;      /* such as runsc. It has the same path in the outer root */
    const char *detail;       /* what would be used, for `doctor` */
    bool has_faulty_sockets;  /* a runsc whose blocking read() of a host's socket fails */
    struct oci_mounts mounts; /* the host's programs and our helpers, for the outer root */
    struct planned_files links;
    const char *file_server; /* a microVM's virtiofsd */
    dev_t kvm;
    int64_t cpus; /* that this process may use */
};

/* Gathered only if the profile has `devices.cdi`. The devices themselves are among `allowed_devices`. */
struct cdi_facts {
    struct strings files, sockets; /* that the allowed devices' specs bind, links resolved */
    struct strings found;          /* the profile's names that some spec has */
    struct strings problems;       /* of specs that cannot be read */
};

/* Gathered only if the profile has a disk limit. */
struct disk_facts {
    const char *upper,
        *work;        /* the folders of the overlay that is the root; NULL if it is none that we can see */
    uint32_t project; /* see quota_project_for */
};

/* Gathered only if the profile needs the broker. */
struct trust_facts {
    struct string_map placeholders; /* a random one for each variable */
    const char *roots;              /* the certificates that the container trusts already, as PEM */
    struct strings bundles;         /* where the image keeps them */
    struct strings unusable;        /* files that TRUST_VARIABLES name, but which hold no certificate */
};

/* The entries of /proc that belong to no process. Gathered only if the container gets the host's ids. */
struct proc_facts {
    struct strings public_entries, private_entries; /* the second are those that only root may read */
};

/* The container that holds the network namespace of the pod which is being joined. */
struct pause_facts {
    const char *id; /* NULL if there is none */
    struct saved_plan plan;
};

struct facts {
    /* The caller. For an exec, only these are gathered. */
    struct plan_request request;
    bool is_bare, is_rootless, has_landlock;
    uint32_t own_uid;
    uint64_t inherited_priorities[PRIORITY_LIMITS]; /* our own hard limits, in the order of priority_limits */
    int inherited_oom_score_adj;
    const char *state_directory;
    bool is_started; /* for an exec: whether the container is past `created` */

    /* The pod. */
    struct pod_identity identity;
    struct pause_facts pause;

    /* The policy, and the profile that applies. */
    struct policy policy;
    const char *policy_path, *audit_path; /* the first is absolute, and NULL if there is no file */
    const char *operator_choice;          /* the profile that a flag or our program's name gives, or NULL */
    const char *profile_name;
    struct profile profile;
    const char *profile_problem; /* why there is no such profile, or NULL. If set, the survey ends here */
    bool keeps_older_rules;      /* the profile's network and credentials are the pod's, not the file's */
    struct conflicts conflicts;
    struct strings demanded_limits; /* the keys of those that the operator set, which must be enforced */

    /* The host. */
    bool is_cgroup_v2, has_apparmor_profile;
    bool can_limit_memory, can_limit_cpu, can_limit_pids, can_freeze;
    uint64_t cpus_above;          /* see cgroup_cpus_above */
    int host_namespaces;          /* CLONE_NEW* of those joined by a path that leads to the host's */
    struct strings own_paths;     /* our state, policy, secrets and audit log */
    struct strings trusted_paths; /* programs and certificates that we rely on: readable, but not writable */
    struct LIST_OF(struct device_number) allowed_devices;
    struct cdi_facts cdi;
    const char *cgroups_path;      /* as the config has it, or NULL. It tells which pod this is */
    bool is_docker, is_build_step; /* the second is a RUN of its classic builder */
    struct source_facts root;
    struct disk_facts disk;
    struct LIST_OF(struct source_facts) sources;
    const char *init_program; /* agentrt-init */
    struct tier_facts tier;
    const char *joined_hostname; /* for a tier's kernel, if the config joins a uts namespace */
    struct proc_facts proc;
    const char *watch_problem;       /* why the host cannot give the profile's `watch`, or NULL */
    const char *watch_files_problem; /* the same if it lacks only what `watch.files` needs */

    /* The image. */
    bool root_takes_mount_points;
    const char *passwd, *group, *hosts; /* their content; "" if missing, NULL if not to be replaced */
    const char *resolv_conf;            /* what a sandbox's image gets in place of its own, or NULL */
    struct LIST_OF(struct image_folder) folders;
    struct trust_facts trust;

    /* Gathered only if the profile has checkpoints. */
    const char *criu_problem; /* NULL if CRIU is installed */
    struct strings streams;   /* see criu_name_streams */
    struct manifest restored; /* of the checkpoint that is to be restored */
};

/*
 * Fills in the profile, from `policy`, `operator_choice` and the pod. Pure. Annotations may come from the
 * image, so they can choose only a profile that the operator has listed.
 */
void facts_choose_profile(struct arena *arena, struct facts *facts, const struct string_map *annotations);

const struct source_facts *facts_of_source(const struct facts *facts, const char *path);
enum folder_content facts_of_folder(const struct facts *facts, const char *path);
