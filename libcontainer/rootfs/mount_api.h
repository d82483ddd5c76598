/*
 * The kernel's descriptor-based mount calls. A mount is made detached, given its attributes, and
 * only then attached to a descriptor, so no path is looked up twice. All but mount_new fail with
 * -1 and errno.
 */
#pragma once

#include <linux/mount.h>

#include "specs/base/error.h"
#include "specs/base/list.h"

/* `data` holds "key" or "key=value", each passed whole. `attributes` are MOUNT_ATTR_*. */
must_check int mount_new(const char *type, const char *source, const struct strings *data,
                         uint64_t attributes, struct error *err);
must_check int mount_reconfigure(int mount, const struct strings *data, struct error *err);
/* A detached bind of what `source` points to, with the mounts below it if `recursive`. */
must_check int mount_clone(int source, bool recursive);
must_check int mount_change(int mount, struct mount_attr change, bool recursive);
/* For a mount that has never been attached. */
must_check int mount_map_ids(int mount, int user_namespace, bool recursive);
must_check int mount_attach(int mount, int target);
/* Clones, sets MOUNT_ATTR_* on the whole clone, and attaches. */
must_check int mount_bind(int source, int target, uint64_t attributes);
/* The kernel's id of the mount that a descriptor is on, or 0. */
uint64_t mount_id(int fd);

#define MOUNT_OPTION_BYTES 255 /* the most that the kernel takes as an option's value */
#define MOUNT_INERT (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC)
/* Whether a descriptor is the root of a mount. */
bool mount_is_top(int fd);
