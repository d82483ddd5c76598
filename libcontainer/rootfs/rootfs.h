/* A container's file tree: planned by the runtime, then built by the container's init. */
#pragma once

#include "libcontainer/cgroup/cgroup.h"
#include "libcontainer/ns/user.h"
#include "libcontainer/rootfs/mount_options.h"
#include "libcontainer/rootfs/sources.h"

/* A file, directory or symlink that is mounted over a path, if that exists. */
struct cover {
    const char *path;
    const char *source; /* a name in `cover_directory` */
    bool is_noexec;
    /* Entries of a directory that stay the real ones, separated by spaces. Both may be NULL. */
    const char *kept, *kept_readonly;
};

/* What can be asked for beyond an OCI config. */
struct rootfs_extras {
    /* Leave out whatever the host has mounted below the root directory. */
    bool omit_root_submounts;
    /* What the host mounts later below a read-only mount would be writable, so keep it from arriving. */
    bool isolates_readonly;
    uint64_t root_attributes; /* MOUNT_ATTR_* */
    /* Idmap the root through the container's user namespace, so that its files keep their owners on disk. */
    bool maps_root;
    /* If not 0, the root is writable, and its changes go to a tmpfs of this many bytes. */
    uint64_t disposable_root_size;
    bool unstacks_root; /* see overlay_clone_layers */
    /*
     * Binds that become layers of the overlay at their destination, topmost first: of that root, where they
     * lie over the image, or of a tmpfs with the option x-agentrt.overlay, where they replace what it covers.
     * One that is not "ro" takes the changes in place of the tmpfs, and keeps them.
     */
    struct oci_mounts layers;
    bool has_plain_sources; /* a bind of a path in the root means that file, even below an earlier mount */
    /* Made mount points, so that they cannot be renamed or replaced. Parents come first. */
    struct strings pinned_paths;
    /* Destinations of binds in which a pin is no mount boundary that a rename could not cross. */
    struct strings seamless_mounts;
    /* Destinations of binds in which neither the image's symlinks nor the working directory may create a
     * file. */
    struct strings shielded_binds;
    const char *cover_directory;
    struct LIST_OF(struct cover) covers; /* parents first */
    /* If not NULL, a symlink that is made where the container has nothing of that name. */
    const char *link, *link_target;
    /* The bind of this source is never written to: its changes go to the directory that it covers. */
    const char *untouched_source;
    /* If not NULL, the source of a bind: a tmpfs, which is given this many bytes. */
    const char *resized_source;
    uint64_t resized_size;
    bool no_pivot;
};

struct planned_mount {
    const struct oci_mount *config;
    struct mount_options options;
    const struct source *source; /* of a bind */
    int mount;                   /* a bind or sysfs that could be made ahead, or -1 */
    const char *source_in_root;  /* see mount_source_in_root. `source` is then filled in at its turn */
    bool is_parked;
    uint64_t linked_mount_id; /* of a bind whose destination led through a symlink, else 0 */
    const char *shielded_at;  /* where one of `shielded_binds` has landed, as fd_path names that; else NULL */
};

struct planned_mounts LIST_OF(struct planned_mount);
struct descriptors LIST_OF(int);

/* /dev, /proc or /sys, which must still be this mount when all are made. */
struct vital_mount {
    const char *path;
    uint64_t mount_id;
};

struct rootfs {
    /* Given. */
    struct arena *arena;
    const struct oci_config *config;
    struct rootfs_extras extras;
    const struct cgroup *cgroup;
    /* If the tree is built outside the container's user namespace: that namespace's maps. */
    struct id_maps owners;

    /* Planned. */
    const struct source *root_source;
    uint64_t propagation;
    int user_namespace; /* as given to rootfs_plan, whose caller owns it */
    struct planned_mounts mounts, layers;
    struct descriptors
        root_layers; /* idmapped, of a disposable root, topmost first; see overlay_clone_layers */

    /* Held while building. */
    int root_place; /* the host's directory, which the root covers */
    int root, dev, cover_directory;
    struct descriptors later_readonly;
    struct LIST_OF(struct vital_mount) vital_mounts;
};

/* In the runtime. `user_namespace` is the container's, if it exists already, else -1. */
must_check int rootfs_plan(struct rootfs *rootfs, struct sources *sources, int user_namespace,
                           struct error *err);
void rootfs_close(struct rootfs *rootfs);

/* Optional, before init has its user namespace: makes each sysfs, for the caller's network namespace. */
must_check int rootfs_make_sysfs(struct rootfs *rootfs, struct error *err);

/* In the container's init, in this order. */
must_check int rootfs_open_sources(struct rootfs *rootfs, struct error *err);
must_check int rootfs_attach_root(struct rootfs *rootfs, struct error *err);
must_check int rootfs_mount_all(struct rootfs *rootfs, struct error *err);
must_check int rootfs_make_devices(struct rootfs *rootfs, struct error *err);
must_check int rootfs_bind_console(struct rootfs *rootfs, int terminal, struct error *err);
must_check int rootfs_restrict(struct rootfs *rootfs, struct error *err);
must_check int rootfs_pivot(struct rootfs *rootfs, struct error *err);

/* The config's device rules, then those that let the container use its own nodes. */
struct oci_device_rules rootfs_device_rules(struct arena *arena, const struct oci_config *config);
/* Whether every container gets this character device. */
bool rootfs_is_default_device(int64_t major, int64_t minor);
