#include "runtime/backend/backend.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "libcontainer/base/path.h"
#include "runtime/backend/gvisor/gvisor.h"
#include "runtime/backend/microvm/microvm.h"
#include "runtime/backend/native/native.h"
#include "runtime/backend/wasm/wasm.h"

const struct backend *const backends[] = {
    &native_backend, &gvisor_backend, &microvm_backend, &wasm_backend, NULL,
};

const struct backend *backend_named(const char *name)
{
    const struct backend *const *backend = backends;
    while (*backend && !text_is((*backend)->name, name))
        backend++;
    return *backend;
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

void backend_judge(struct verdict *verdict, const struct oci_config *config)
{
    struct terms *terms = &verdict->terms;
    const char *name = terms->profile.isolation, *detail;
    const struct backend *backend = backend_named(name);
    struct error err = {.message = "this version does not have it"};
    if (!backend ||
        backend_check(verdict->arena, backend, &terms->profile, &terms->engine, &detail, &err) < 0) {
        verdict_refuse(verdict, "profile", "isolation", "the profile %s needs the tier %s: %s",
                       terms->profile_name, name, err.message);
        return;
    }
    /* They would run beside the engine, outside its boundary. */
    if (backend->carry_init && config->hooks.start_container.count)
        verdict_refuse(verdict, "profile", "hooks.startContainer",
                       "the tier %s cannot run startContainer hooks; remove them", name);
    if (terms->profile.checkpoint && backend->carry_init && !backend->checkpoint)
        verdict_refuse(verdict, "checkpoint", "checkpoint",
                       "the tier %s has no checkpoints; unset \"checkpoint\" in the profile %s", name,
                       terms->profile_name);
    if (terms->profile.checkpoint && terms->profile.credentials.count)
        verdict_refuse(
            verdict, "checkpoint", "credentials",
            "placeholders and their CA do not outlive a container; take \"checkpoint\" or \"credentials\" out of the profile %s",
            terms->profile_name);
    if (backend->judge)
        backend->judge(verdict, config);
}
