#pragma once

#include "runtime/lifecycle/guard.h"
#include "runtime/policy/verdict.h"

/* Policy at every point of the lifecycle. */
extern const struct guard agentrt_guard;

/* What a container was admitted under. Later changes to the policy file reach it only by a reload. */
must_check int guard_load_terms(const struct container *container, struct terms *terms, struct error *err);
