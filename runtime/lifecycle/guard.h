/*
 * The points at which agentrt adds to the OCI lifecycle. The lifecycle knows no policy: it calls
 * these, and runtime/guard fills them in.
 */
#pragma once

#include "runtime/lifecycle/create.h"
#include "runtime/lifecycle/lifecycle.h"

struct guard {
    /* Nothing is made yet. Hardens the config and asks for extras, or refuses. */
    int (*admit)(struct creation *creation, struct error *err);
    /* The state folder is claimed, and the config not yet saved. */
    int (*prepare)(struct creation *creation, struct error *err);
    /* Init exists in its cgroup, and is busy mounting. In a native restore it is back, but does not run. */
    int (*supervise)(struct creation *creation, struct error *err);
    /* Right after that. No hook has run, except in a native restore. */
    int (*attach)(struct creation *creation, struct error *err);
    /* Init is confined, and has handed over the baseline's listener. */
    int (*watch)(struct creation *creation, struct error *err);
    int (*before_start)(const struct container *container, struct error *err);
    /* Hardens the process of an exec, by the policy saved at create. */
    int (*admit_exec)(struct execution *execution, struct error *err);
    /* As `watch`, for the process of an exec. */
    int (*watch_exec)(const struct container *container, const struct launch *launch, struct error *err);
    /* Hardens the limits of an update. `current` holds those in force. */
    int (*admit_update)(const struct container *container, const struct oci_resources *current,
                        struct oci_resources *update, struct error *err);
    int (*after_update)(const struct container *container, const struct oci_resources *current,
                        struct error *err);
    /* Init has ended, and the cgroup is still there. Can be repeated. */
    void (*after_end)(const struct container *container);
    /* The container's processes are gone. Undoes whatever of the above was done; can be repeated. */
    int (*release)(const struct container *container, struct error *err);
};
