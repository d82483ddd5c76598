/* What every verb is told by the global flags. */
#pragma once

#include "specs/base/list.h"

#define USUAL_ROOT "/run/agentrt"

struct runtime {
    struct arena *arena;
    const char *root; /* the absolute path of the folder that holds container state */
    bool is_rootless;
    bool use_systemd;
    bool is_bare; /* no policy at all. Only the main function of bare-runtime sets this */
    const char *policy_path, *profile;
};
