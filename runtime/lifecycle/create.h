#pragma once

#include "runtime/lifecycle/checkpoint.h"
#include "runtime/lifecycle/handover.h"
#include "runtime/state/container.h"

struct creation {
    /* Given. */
    const struct runtime *runtime;
    const char *id, *bundle;
    struct handover handover;
    bool no_pivot, no_new_keyring;
    bool has_config;            /* in `config`, so that the bundle is not read */
    struct checkpoint *restore; /* what to go on from, or NULL */

    struct oci_config config;
    struct sources sources;
    struct container container;
    struct launch launch;
    struct strings warnings;     /* held back until the end, so that a failure gives its error alone */
    struct admission *admission; /* the guard's own */
};

/*
 * On success the container is created and still locked, and `launch` holds init's pidfd and, for a
 * caller that stays, its terminal. On failure nothing is left.
 */
must_check int lifecycle_create(struct creation *creation, struct error *err);
