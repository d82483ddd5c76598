#pragma once

#include "runtime/lifecycle/guard.h"
#include "runtime/plan/plan.h"

/* Policy at every point of the lifecycle. */
extern const struct guard agentrt_guard;
