/* A directory that can be written to while its real content stays as it was. */
#pragma once

#include "libcontainer/rootfs/rootfs.h"

#define OVERLAY_UPPER "upper"
#define OVERLAY_WORK "work"

/*
 * Detached binds that together show the directory, with its owners mapped through a user namespace. None if
 * its file system cannot be idmapped. If it is an overlay and `may_unstack`, they are that overlay's layers
 * where possible. Files then open sooner, but little of what is later written to the overlay shows in them.
 */
must_check int overlay_clone_layers(struct arena *arena, int folder, int user_namespace, bool may_unstack,
                                    struct descriptors *layers, struct error *err);

/*
 * Covers `target` with the layers, under an overlay whose changes go to `tmpfs`. All are detached mounts. The
 * top directory gets the owner and mode of the tmpfs. Unless `kept` is -1, the changes go to that mount
 * instead, and add to those that are there. Returns the overlay.
 */
must_check int overlay_attach(const struct descriptors *layers, int tmpfs, int kept, int target,
                              const char *label, struct error *err);
/* For layers that are not idmapped: each file gets its mapped owner in the tmpfs, which takes longer. */
must_check int overlay_attach_shifted(const struct descriptors *layers, const struct id_maps *owners,
                                      int tmpfs, int target, const char *label, struct error *err);

/*
 * Covers the attached mount `lower` with an overlay whose changes stay in `folder`, which holds OVERLAY_UPPER
 * and OVERLAY_WORK. The upper layer gets only whole files, whiteouts, and opaque and renamed directories.
 * Returns the overlay.
 */
must_check int overlay_keep_changes(int lower, int folder, struct error *err);
