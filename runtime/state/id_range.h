/*
 * Ranges of host ids, for containers that have a root user of their own. Each engine has its own state root,
 * so the register of ranges is in one shared place. It holds a symlink for each range, to the state directory
 * of the container that has it. That directory links back. An entry without the link back is stale and can
 * be reused, so a crash cannot lose a range.
 *
 * An entry's name is the range's first id. The containers of a pod share a range, and each has an entry of
 * its own, FIRST.POD.NUMBER.
 */
#pragma once

#include "runtime/state/container.h"

/* Ids that neither login.defs nor systemd hands out. */
#define FIRST_ID_RANGE 0x70000000U
#define ID_RANGE_SIZE 65536U
#define ID_RANGES 4094U
/* No process runs as one of these. They are what a container's other users are on disk, in a host's bind. */
#define STORED_ID_RANGE (FIRST_ID_RANGE + ID_RANGES * ID_RANGE_SIZE)

/* `first` gets the lowest id of a range that is now this container's, and its pod's unless `pod` is NULL. */
must_check int id_range_claim(const struct container *container, const char *pod, uint32_t *first,
                              struct error *err);
must_check int id_range_release(const struct container *container, struct error *err);
