/* install and uninstall. */
#include <sys/stat.h>

#include "cmd/agentrt/verbs.h"
#include "libcontainer/security/seal.h"
#include "runtime/setup/engine.h"
#include "runtime/state/census.h"
#include "specs/base/log.h"
#include "specs/base/path.h"

#define ENGINE_NAMES "docker|containerd|podman|k3s"

static int parse(struct invocation *invocation, struct registration *registration, bool *is_dry_run,
                 struct error *err)
{
    const struct runtime *runtime = &invocation->runtime;
    const struct option_spec options[] = {
        {"config", 0, OPTION_STRING, &registration->config_path, "FILE",
         "change this file instead of the engine's usual one"},
        {"dry-run", 0, OPTION_FLAG, is_dry_run, NULL, "print the file as it would be, and change nothing"},
        {0},
    };
    struct strings operands;
    *registration = (struct registration){runtime->arena, .policy_path = runtime->policy_path};
    if (verb_parse(invocation, options, &operands, err) < 0)
        return -1;
    array_each (engine, engines)
        if (text_is((*engine)->name, operands.items[0]))
            registration->engine = *engine;
    if (!registration->engine)
        return error_set(err, "%s: expected " ENGINE_NAMES ", got \"%.80s\"", invocation->verb->name,
                         operands.items[0]);
    if (runtime->profile)
        return error_set(
            err,
            "%s: covers every profile, so remove --profile; defaultProfile in the policy file chooses the usual one",
            invocation->verb->name);
    if (!registration->config_path)
        registration->config_path =
            engine_config_path(runtime->arena, registration->engine, runtime->is_rootless);
    /* The engine will read these paths from another working directory. */
    if (make_absolute(runtime->arena, &registration->config_path, err) < 0)
        return -1;
    return make_absolute(runtime->arena, &registration->policy_path, err);
}

static void report(const struct registration *registration, bool is_rootless)
{
    const char *reload = is_rootless ? registration->engine->user_reload : registration->engine->reload;
    bool has_changed = registration_changes_config(registration);
    struct strings names = {0};
    list_each (handler, registration->handlers)
        strings_add(registration->arena, &names, handler->name);
    printf("%s %s\nRuntimes: %s\n", has_changed ? "Changed" : "Nothing to change in",
           registration->config_path,
           names.count ? strings_join(registration->arena, &names, ", ") : "none of agentrt's");
    if (has_changed && reload)
        printf("Now run: %s\n", reload);
}

/* The engine will run this file as root. */
static void warn_if_replaceable(struct arena *arena)
{
    const char *program = seal_original_path();
    struct stat status;
    for (const char *path = program; path && !text_is(path, "/"); path = path_parent(arena, path)) {
        if (stat(path, &status) == 0 &&
            (status.st_uid != 0 || (status.st_mode & (S_IWOTH | S_ISVTX)) == S_IWOTH)) {
            log_warning(
                "someone other than root can change %s, and so what the engine runs; install agentrt, and register that copy",
                path);
            return;
        }
    }
}

static void count_container(void *count, const struct container *container, const struct saved_plan *saved)
{
    (void)container, (void)saved;
    ++*(size_t *)count;
}

/* Without its runtime, Docker reports a container as removed and leaves its processes running. */
static void warn_if_in_use(const struct runtime *runtime)
{
    size_t count = 0;
    census_take(runtime, count_container, &count);
    if (count)
        log_warning("agentrt still runs %zu container%s; remove this engine's before you reload it, "
                    "because it cannot stop them afterwards",
                    count, count == 1 ? "" : "s");
}

static int change_registration(struct invocation *invocation, struct error *err)
{
    const struct runtime *runtime = &invocation->runtime;
    bool is_install = invocation->verb == &install_verb, is_dry_run = false;
    struct registration registration;
    struct policy policy;
    if (parse(invocation, &registration, &is_dry_run, err) < 0 ||
        (is_install &&
         policy_load(runtime->arena, runtime->policy_path, runtime->is_rootless, &policy, err) < 0) ||
        registration_plan(&registration, is_install ? &policy : NULL, err) < 0)
        return -1;
    if (registration.warning)
        log_warning("%s: %s", registration.config_path, registration.warning);
    if (is_dry_run) {
        printf("%s", registration.after.bytes);
        return 0;
    }
    umask(022); /* every user's Podman reads root's folders */
    if (registration_apply(&registration, err) < 0)
        return -1;
    if (is_install && !runtime->is_rootless)
        warn_if_replaceable(runtime->arena);
    if (!is_install && registration_changes_config(&registration))
        warn_if_in_use(runtime);
    report(&registration, runtime->is_rootless);
    return 0;
}

const struct verb install_verb = {"install",
                                  ENGINE_NAMES,
                                  "Register agentrt and its profiles with a container engine",
                                  1,
                                  1,
                                  .run = change_registration};
const struct verb uninstall_verb = {"uninstall",
                                    ENGINE_NAMES,
                                    "Take agentrt out of a container engine's configuration",
                                    1,
                                    1,
                                    .run = change_registration};
