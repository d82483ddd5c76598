/*
 * Host ids for a container whose root is its own. Engines keep separate state roots, so the register is
 * in one shared place: a link for each range, to the state folder that holds it. A link whose folder
 * does not link back is stale, so a crash cannot lose a range.
 */
#pragma once

#include "runtime/state/container.h"

#define SHARED_STATE "/run/agentrt"

/* Moves the config's mappings from FIRST_ID_RANGE to a free range. */
must_check int id_range_claim(const struct container *container, struct oci_config *config,
                              struct error *err);
must_check int id_range_release(const struct container *container, struct error *err);
