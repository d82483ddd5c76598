/*
 * What a profile asks for and would not get, because another of its keys rules that out. The policy file is
 * valid all the same, so that its other profiles still run. Pure.
 */
#pragma once

#include "runtime/plan/policy.h"

enum conflict_scope {
    CONFLICT_ALWAYS,
    CONFLICT_WITH_OWN_IDS, /* not in an engine's user namespace, as without root */
    CONFLICT_WITH_ENGINE,  /* not under `sandbox` */
    CONFLICT_FOR_CHECK,    /* `create` has a rule of its own that refuses it */
};

struct conflict {
    const char *key, *message; /* the message is "what; what to do instead" */
    enum conflict_scope scope;
};
struct conflicts LIST_OF(struct conflict);

struct conflicts conflicts_of_profile(struct arena *arena, const struct policy *policy, const char *name,
                                      const struct profile *profile);
/* For `policy check`: a line for each conflict in each profile of the file. */
struct strings conflicts_of_policy(struct arena *arena, const struct policy *policy, bool is_rootless);
