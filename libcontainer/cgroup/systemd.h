/*
 * A group as a transient scope of systemd. We still write the limits ourselves, to see the kernel's
 * errors; systemd is told those that it manages, or its next reload would undo them. Private to this module.
 */
#pragma once

#include "libcontainer/cgroup/bus.h"
#include "libcontainer/cgroup/devices.h"
#include "libcontainer/cgroup/limits.h"

/* Reads "SLICE:PREFIX:NAME" into the unit's members of `cgroup`, and gives the group's absolute path. */
must_check int systemd_plan(struct arena *arena, const struct cgroup_request *request, struct cgroup *cgroup,
                            const char **path, struct error *err);
/* The top of the v2 tree that the unit's manager owns. */
const char *systemd_manager_folder(struct arena *arena, const struct cgroup *cgroup);

/* Starting and stopping wait until systemd has done it. */
must_check int systemd_start(const struct cgroup *cgroup, const struct limits *limits, pid_t pid,
                             struct error *err);
must_check int systemd_stop(const struct cgroup *cgroup, struct error *err);
must_check int systemd_set_limits(const struct cgroup *cgroup, const struct limits *limits,
                                  struct error *err);
must_check int systemd_set_devices(const struct cgroup *cgroup, const struct device_filter *filter,
                                   struct error *err);

/*
 * A user can move a process between groups only within the tree of their own manager, and a login
 * session is outside it. If the caller is, this gives it a scope inside, which ends when it does.
 */
must_check int systemd_join_manager(const struct cgroup *cgroup, struct error *err);

/* The same two as properties of a unit, added to `properties`. These touch nothing. */
must_check int systemd_limit_properties(const struct limits *limits, struct properties *properties,
                                        struct error *err);
must_check int systemd_device_properties(struct arena *arena, const struct device_filter *filter,
                                         struct properties *properties, struct error *err);
