/* A mount's options, sorted by who acts on them. */
#pragma once

#include "libcontainer/rootfs/mount_api.h"
#include "specs/base/names.h"
#include "specs/oci.h"

/* Marks a bind of one of agentrt's own files. It changes nothing about the mount. */
#define OWN_MOUNT "x-agentrt.own"

enum mount_behaviour {
    MOUNT_RECURSIVE = 1 << 0, /* rbind */
    MOUNT_REMOUNT = 1 << 1,
    MOUNT_COPY_UP = 1 << 2,
    MOUNT_IDMAP = 1 << 3,
    MOUNT_IDMAP_RECURSIVE = 1 << 4,
    /* Ours, under the "x-" prefix that mount(8) keeps for programs. */
    MOUNT_IDMAP_IF_POSSIBLE = 1 << 5, /* x-agentrt.try-idmap: go on unmapped if the file system cannot */
    MOUNT_COPY_AS_OWNER = 1 << 6,     /* x-agentrt.own-copy: tmpcopyup, with all given to the tmpfs's owner */
    MOUNT_OVERLAY = 1 << 7,           /* x-agentrt.overlay: the tmpfs holds changes to what it covers */
};

struct mount_options {
    struct mount_attr own;  /* for the mount itself */
    struct mount_attr tree; /* for it and the mounts below it */
    unsigned behaviour;     /* of enum mount_behaviour */
    struct strings data;    /* for the file system */
};

/* Of two options that disagree, the later one counts. */
struct mount_options mount_options_parse(struct arena *arena, const struct strings *options);
bool mount_options_are_readonly(const struct mount_options *options);
bool mount_is_readonly(struct arena *arena, const struct oci_mount *mount);
/* Every option that the OCI spec names, for `features`. */
struct strings mount_option_names(struct arena *arena);

/* "rshared" and its like: MS_SHARED and its like, with MS_REC. */
extern const struct named_value mount_propagations[];
/* The host paths that a mount shows: a bind's source, or an overlay's layers. */
struct strings mount_host_paths(struct arena *arena, const struct oci_mount *mount);
/*
 * If a bind's source lies in the container's root, below one of the earlier mounts: its path in there. Such a
 * bind means what that mount shows, and not the image's directory beneath. Otherwise NULL.
 */
const char *mount_source_in_root(struct arena *arena, const struct oci_config *config,
                                 const struct oci_mount *mount);
