/* Policy applied to a bundle on this host: what create and explain both do. */
#pragma once

#include "runtime/guard/image.h"
#include "runtime/plan/harden.h"
#include "runtime/state/runtime.h"

struct admission {
    struct policy policy;
    struct plan plan;
    struct manifest manifest; /* if the profile has checkpoints */
    int supervisor_report;    /* during create, from its start until it is ready */
};

/* `survey` needs its sources, namespaces and cgroup. Refusals are in the verdict, and are no failure here. */
must_check int judge_config(const struct runtime *runtime, struct survey survey, struct oci_config *config,
                            struct admission *admission, struct error *err);
/* Turns a profile's network into that of a sandbox with these terms. */
void judge_network_without_engine(struct arena *arena, const struct saved_plan *saved,
                                  struct profile_network *network);
