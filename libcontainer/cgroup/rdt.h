/* linux.intelRdt: a share of the processor's cache and memory bandwidth, through the resctrl file system. */
#pragma once

#include <sys/types.h>

#include "specs/oci.h"

/* Like a cgroup, it is planned and saved before it is made. A zeroed one makes each call do nothing. */
struct rdt {
    const char *group;   /* the directory of the class of service */
    const char *monitor; /* the container's monitoring group, or NULL */
    bool owns_group;     /* a class that the config names may be shared, and is never removed */
};

extern const struct shape rdt_shape;

/* `config` may be NULL. */
must_check int rdt_plan(struct arena *arena, const struct oci_intel_rdt *config, const char *id,
                        struct rdt *rdt, struct error *err);
/* The same below any directory, which is not checked to be resctrl. */
must_check int rdt_plan_below(struct arena *arena, const char *mount, const struct oci_intel_rdt *config,
                              const char *id, struct rdt *rdt, struct error *err);
/* A class that exists is not changed: it must already be as the config says. */
must_check int rdt_create(const struct rdt *rdt, const struct oci_intel_rdt *config, struct error *err);
/* Writes the schemata that `changes` holds, if any, to a class that is the container's own. */
must_check int rdt_update(const struct rdt *rdt, const struct oci_intel_rdt *changes, struct error *err);
/* For a process with one thread. Its later threads and children follow it. */
must_check int rdt_add(const struct rdt *rdt, pid_t pid, struct error *err);
/* Can be repeated. */
must_check int rdt_destroy(const struct rdt *rdt, struct error *err);
