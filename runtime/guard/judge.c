#include "runtime/guard/judge.h"

#include <limits.h>
#include <stdlib.h>

#include "libcontainer/security/seal.h"
#include "runtime/guard/id_range.h"
#include "runtime/isolation/backend.h"
#include "runtime/isolation/microvm/microvm.h"
#include "runtime/lifecycle/credentials.h"
#include "runtime/state/helper_path.h"
#include "runtime/supervisor/link.h"
#include "specs/base/path.h"

static struct strings own_paths(const struct runtime *runtime, const struct admission *admission)
{
    struct arena *arena = runtime->arena;
    struct strings paths = {0};
    strings_add(arena, &paths, runtime->root);
    strings_add(arena, &paths, SHARED_STATE);
    strings_add(arena, &paths, admission->policy.path);
    strings_add(arena, &paths, admission->plan.saved.audit.path);

    /* Of every profile: one container must not read the secrets meant for another. */
    list_each (source, admission->policy.file.profiles) {
        const struct json *credentials = json_member(source->json, "credentials");
        for (const struct json *entry = credentials ? credentials->first : NULL; entry; entry = entry->next)
            strings_add(arena, &paths, json_member_string(entry, "file"));
        microvm_add_boot_files(arena, source->json, &paths);
    }
    return paths;
}

static struct strings trusted_paths(struct arena *arena, const struct policy *policy)
{
    struct strings paths = {0};
    struct error ignored;
    const char *programs[] = {seal_original_path(), helper_find(arena, SUPERVISOR_PROGRAM, &ignored)};
    array_each (program, programs)
        if (*program)
            strings_add(arena, &paths, *program);
    list_each (source, policy->file.profiles) {
        const char *named[] = {json_member_string(source->json, "engine"),
                               json_member_string(json_member(source->json, "network"), "caFile")};
        array_each (path, named)
            if (*path)
                strings_add(arena, &paths, *path);
    }
    return paths;
}

void judge_network_without_engine(struct arena *arena, const struct saved_plan *saved,
                                  struct profile_network *network)
{
    /* No one adds an interface, so the proxy is the only way out. */
    if (network->mode == NETWORK_MODE_OPEN)
        network->mode = NETWORK_MODE_PUBLIC;
    list_each (entry, saved->also_allowed)
        strings_add(arena, &network->allow, *entry);
}

/* That tier refuses any other, and no flag of `sandbox` sets one. */
static void start_module_at_root(struct plan *plan, struct oci_config *config)
{
    if (oci_mount_find(config, config->process.cwd))
        plan_note(plan, "%s is not the working directory, since WASI has none; use absolute paths.",
                  config->process.cwd);
    config->process.cwd = "/";
}

static void stand_in_for_engine(const struct runtime *runtime, struct plan *plan, struct oci_config *config)
{
    struct saved_plan *saved = &plan->saved;
    if (saved->profile.isolation == ISOLATION_WASM)
        start_module_at_root(plan, config);
    saved->has_no_engine = true;
    saved->also_allowed = runtime->also_allowed;
    /* As pid 1, a command would ignore every signal that it has no handler for. */
    saved->profile.init = true;
    judge_network_without_engine(runtime->arena, saved, &saved->profile.network);
}

int judge_config(const struct runtime *runtime, struct survey survey, struct oci_config *config,
                 struct admission *admission, struct error *err)
{
    struct plan *plan = &admission->plan;
    *plan = (struct plan){.arena = runtime->arena};
    if (policy_load(runtime->arena, runtime->policy_path, runtime->is_rootless, &admission->policy, err) < 0)
        return -1;
    plan->saved.audit = admission->policy.file.audit;
    plan->saved.audit.path = policy_audit_path(runtime->arena, &admission->policy, runtime->is_rootless);
    choose_profile(plan, &admission->policy, runtime->profile, &config->annotations);
    if (plan->refusals.count)
        return 0;
    char policy_path[PATH_MAX];
    if (admission->policy.has_file && realpath(admission->policy.path, policy_path))
        plan->saved.policy_path = arena_string(runtime->arena, policy_path);
    if (runtime->has_no_engine)
        stand_in_for_engine(runtime, plan, config);

    struct facts facts;
    survey.arena = runtime->arena;
    survey.config = config;
    survey.profile = &plan->saved.profile;
    survey.is_rootless = runtime->is_rootless;
    survey.own_paths = own_paths(runtime, admission);
    survey.trusted_paths = trusted_paths(runtime->arena, &admission->policy);
    if (survey_host(&survey, &facts, err) < 0 ||
        credentials_make_placeholders(runtime->arena, &plan->saved, err) < 0)
        return -1;
    harden(plan, &facts, config);
    backend_judge(plan, config);
    return 0;
}
