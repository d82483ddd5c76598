/* The cgroup hierarchies of the host, and where a process is in them. Private to this module. */
#pragma once

#include "libcontainer/cgroup/cgroup.h"
#include "libcontainer/rootfs/mount_table.h"

struct hierarchy {
    const char *controllers; /* "" for v2 */
    const char *current;     /* the process's group, from the top of the mount */
    const char *mount;       /* NULL until it is found */
};
struct hierarchies LIST_OF(struct hierarchy);

/* From the text of /proc/PID/cgroup. */
struct hierarchies hierarchies_parse(struct arena *arena, const char *content);
/* Finds one among the mounts. A mount may show only part of it, so this can shorten `current`. */
void hierarchy_locate(struct arena *arena, struct hierarchy *hierarchy, const struct mount_table *mounts);

/* On a v2 host, the directory of the group that /proc/PROCESS is in; "/" if that cannot be read. */
const char *hierarchy_v2_folder_of(struct arena *arena, const char *process);

/* Those that are mounted. `current` is only to be trusted if `needs_current` is set. */
must_check int hierarchies_find(struct arena *arena, bool needs_current, struct hierarchies *found,
                                struct error *err);
