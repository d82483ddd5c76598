/* Mounts that are not binds. */
#pragma once

#include "libcontainer/rootfs/rootfs.h"

/* Makes the file system and attaches it to `target`. Returns the mount, without its attributes. */
must_check int filesystem_attach(struct rootfs *rootfs, struct planned_mount *planned, int target,
                                 struct error *err);
/* A detached tmpfs for the container. `options` are separated by spaces. */
must_check int filesystem_new_tmpfs(struct rootfs *rootfs, const char *options, uint64_t attributes,
                                    struct error *err);
