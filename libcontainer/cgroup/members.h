/* The processes in one directory of a group, and in the directories below it. Private to this module. */
#pragma once

#include "libcontainer/cgroup/cgroup.h"

/* Marks the group as this container's, before its program runs. */
void members_claim(const struct cgroup *cgroup);

/* Adds to `pids`. A process that our pid namespace does not show is there as 0. */
must_check int members_list(struct arena *arena, const char *folder, struct pids *pids, struct error *err);
/* Kills them until the directory can be removed, and removes it. Skips one that is gone or taken over. */
must_check int members_remove_folder(const struct cgroup *cgroup, const char *folder, struct error *err);
