#pragma once

#include "runtime/state/container.h"

/* Gives a locked container's namespace the `network` and `credentials` that its profile now has, or changes
 * nothing. */
must_check int lifecycle_reload(const struct container *container, struct error *err);
