#include "runtime/state/helper_path.h"

#include <unistd.h>

#include "libcontainer/security/seal.h"
#include "specs/base/path.h"

const char *helper_find(struct arena *arena, const char *name, struct error *err)
{
    const char *binary = seal_original_path();
    const char *beside = path_parent(arena, binary ? binary : "/");
    const char *installed = path_clean(arena, path_from(arena, beside, HELPERS_FROM_BINARY));
    const char *candidates[] = {path_from(arena, installed, name), path_from(arena, beside, name)};
    array_each (candidate, candidates)
        if (access(*candidate, X_OK) == 0)
            return *candidate;
    error_set(err, "the helper program %s is missing; install agentrt again", candidates[0]);
    return NULL;
}
