#include "runtime/isolation/backend.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "runtime/isolation/gvisor/gvisor.h"
#include "runtime/isolation/microvm/microvm.h"
#include "runtime/isolation/native/native.h"
#include "runtime/isolation/wasm/wasm.h"
#include "specs/base/path.h"

const struct backend *const backends[] = {
    &native_backend, &gvisor_backend, &microvm_backend, &wasm_backend, NULL,
};

const struct backend *backend_of(const struct profile *profile)
{
    return backends[profile->isolation - ISOLATION_NATIVE];
}

/* Never by the environment's PATH, which an engine may have from anywhere. */
static const char *find_engine(struct arena *arena, const struct backend *backend,
                               const struct profile *profile)
{
    struct strings names = strings_split(arena, backend->engines, ' '), candidates = {0};
    struct strings folders = strings_split(arena, USUAL_PATH, ':');
    char resolved[PATH_MAX];
    list_each (name, names)
        list_each (folder, folders)
            strings_add(arena, &candidates,
                        profile->engine ? profile->engine : path_from(arena, *folder, *name));
    list_each (candidate, candidates)
        if (realpath(*candidate, resolved) && access(resolved, X_OK) == 0)
            return arena_string(arena, resolved);
    return NULL;
}

int backend_check(struct arena *arena, const struct backend *backend, const struct profile *profile,
                  const char **engine, const char **detail, struct error *err)
{
    *engine = NULL;
    *detail = "the host's kernel";
    if (backend->engines && !(*detail = *engine = find_engine(arena, backend, profile)))
        return error_set(err, "%s is missing; %s, or give its path as \"engine\" in the profile",
                         profile->engine ? profile->engine : backend->engines, backend->remedy);
    return backend->check ? backend->check(arena, profile, *engine, detail, err) : 0;
}

void backend_judge(struct plan *plan, const struct oci_config *config)
{
    struct saved_plan *saved = &plan->saved;
    const struct backend *backend = backend_of(&saved->profile);
    const char *name = backend->name, *detail;
    struct error err;
    if (backend_check(plan->arena, backend, &saved->profile, &saved->engine, &detail, &err) < 0) {
        plan_refuse(plan, "profile", "isolation", "the profile %s needs the tier %s: %s", saved->profile_name,
                    name, err.message);
        return;
    }
    /* They would run beside the engine, outside its boundary. */
    if (backend->carry_init && config->hooks.start_container.count)
        plan_refuse(plan, "profile", "hooks.startContainer",
                    "the tier %s cannot run startContainer hooks; remove them", name);
    if (saved->profile.checkpoint && backend->carry_init && !backend->checkpoint)
        plan_refuse(plan, "checkpoint", "checkpoint",
                    "the tier %s has no checkpoints; unset \"checkpoint\" in the profile %s", name,
                    saved->profile_name);
    if (saved->profile.checkpoint && saved->profile.credentials.count)
        plan_refuse(
            plan, "checkpoint", "credentials",
            "placeholders and their CA do not outlive a container; take \"checkpoint\" or \"credentials\" out of the profile %s",
            saved->profile_name);
    if (backend->judge)
        backend->judge(plan, config);
}
