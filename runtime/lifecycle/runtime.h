/* What every verb is told by the global flags. */
#pragma once

#include "libcontainer/base/arena.h"

struct runtime {
    struct arena *arena;
    const char *root; /* the absolute path of the folder that holds container state */
    bool is_rootless;
    bool use_systemd;
    const struct guard *guard; /* NULL in bare-runtime, and only there */
    const char *policy_path, *profile;
};
