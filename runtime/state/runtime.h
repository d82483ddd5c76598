/* What every verb is told by the global flags. */
#pragma once

#include "specs/base/list.h"

struct runtime {
    struct arena *arena;
    const char *root; /* the absolute path of the folder that holds container state */
    bool is_rootless;
    bool use_systemd;
    const struct guard *guard; /* NULL in bare-runtime, and only there */
    const char *policy_path, *profile;
    /* For `sandbox`, where we are the engine. */
    bool has_no_engine;
    struct strings also_allowed; /* beside the profile's network.allow */
};
