/* From a plan to the mechanism, for init and exec alike. */
#pragma once

#include "runtime/plan/plan.h"

/*
 * Sets up a launch as the plan says, and prepares all that its child will need. `sources` is NULL for an
 * exec.
 */
must_check int launch_follow_plan(struct launch *launch, const struct plan *plan,
                                  const struct container *container, struct sources *sources,
                                  struct error *err);
