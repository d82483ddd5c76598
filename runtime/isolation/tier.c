#include "runtime/isolation/tier.h"

#include <unistd.h>

#include "libcontainer/process/program.h"
#include "runtime/isolation/gvisor/gvisor.h"
#include "runtime/isolation/host_programs.h"
#include "runtime/isolation/microvm/microvm.h"
#include "runtime/isolation/pod.h"
#include "runtime/isolation/wasm/wasm.h"
#include "runtime/state/helper_path.h"
#include "specs/base/file.h"
#include "specs/base/path.h"
#include "specs/oci_example.h"

const struct tier *tier_of(const struct profile *profile)
{
    static const struct tier native_tier = {"native", .has_checkpoints = true};
    static const struct tier *const tiers[] = {[ISOLATION_NATIVE] = &native_tier,
                                               [ISOLATION_GVISOR] = &gvisor_tier,
                                               [ISOLATION_MICROVM] = &microvm_tier,
                                               [ISOLATION_WASM] = &wasm_tier};
    return tiers[profile->isolation];
}

void tier_show(struct arena *arena, struct oci_mounts *mounts, const char *path, const char *destination)
{
    *list_add(arena, mounts) = oci_mount_new(arena, destination, "bind", path, "rbind ro nosuid nodev");
}

void tier_mask(struct plan *plan, const char *destination)
{
    /* Without a mount there, the path could be one of the image's symlinks. */
    if (oci_mount_find(&plan->config, destination))
        strings_add_format(plan->arena, &plan->launch.outer->linux.masked_paths, WORKLOAD_ROOT "%s",
                           destination);
}

void tier_add_arguments(struct plan *plan, const char *const *arguments)
{
    for (; *arguments; arguments++)
        strings_add(plan->arena, &plan->launch.outer->process.args, *arguments);
}

static int survey(struct arena *arena, const struct profile *profile, struct tier_request request,
                  struct tier_facts *facts, struct error *err)
{
    const struct tier *tier = tier_of(profile);
    const char *name = profile->tier_program ? profile->tier_program : tier->program;
    /* Never by the environment's PATH, which an engine may have inherited from anywhere. */
    const char *found = program_search(arena, USUAL_PATH, name);
    const char *program = facts->detail = facts->program = found ? file_real_path(arena, found) : NULL;
    if (!program)
        return error_set(err, "%s is missing; %s, or give its path as \"engine\" in the profile", name,
                         tier->remedy);

    host_programs_list(arena, PROGRAM_FOLDERS, OUTER_ROOT, &facts->mounts, &facts->links);
    if (!path_below(program, "/usr")) {
        /* As in a conda prefix, its libraries may be beside its directory. */
        const char *folder = path_parent(arena, program),
                   *libraries = path_from(arena, path_parent(arena, folder), "lib");
        tier_show(arena, &facts->mounts, program, program);
        if (text_is(path_last(folder), "bin") && !text_is_one_of(libraries, "/lib /var/lib") &&
            access(libraries, F_OK) == 0)
            tier_show(arena, &facts->mounts, libraries, libraries);
    }
    if (tier->survey && tier->survey(arena, profile, request, facts, err) < 0)
        return -1;

    split_each (helper, arena, tier->helpers, ' ') {
        if (!(found = helper_find(arena, helper, err)))
            return -1;
        tier_show(arena, &facts->mounts, found, path_from(arena, "/", helper));
    }
    return 0;
}

struct tier_facts tier_survey(struct arena *arena, const struct profile *profile, struct tier_request request)
{
    struct tier_facts facts = {.detail = "the host's kernel"};
    struct error err;
    if (tier_of(profile)->program && survey(arena, profile, request, &facts, &err) < 0)
        facts.problem = arena_string(arena, err.message);
    return facts;
}

/* Nothing that the image chose, such as LD_PRELOAD, may steer the tier's program. */
static void begin_outer_config(struct plan *plan, const struct facts *facts)
{
    struct arena *arena = plan->arena;
    struct oci_config *outer = plan->launch.outer = arena_new(arena, struct oci_config);
    *outer = (struct oci_config){
        .root = {path_from(arena, facts->state_directory, OUTER_ROOT), .readonly = true},
        .process = plan->config.process,
        .hostname = plan->config.hostname ? plan->config.hostname : facts->joined_hostname,
        .linux = {.namespaces = plan->config.linux.namespaces,
                  .mount_label = plan->config.linux.mount_label,
                  .masked_paths = strings_split(arena, USUAL_MASKED_PATHS, ' '),
                  .readonly_paths = strings_split(arena, USUAL_READONLY_PATHS, ' ')}};
    outer->process.args = outer->process.env = (struct strings){0};
    outer->process.cwd = "/";
    outer->process.no_new_privileges = true;
    outer->process.capabilities = arena_new(arena, struct oci_capabilities);
    oci_env_set(arena, &outer->process, "HOME", "/tmp");
    *list_add(arena, &outer->mounts) = oci_mount_new(arena, "/proc", "proc", "proc", "nosuid noexec nodev");
    *list_add(arena, &outer->mounts) =
        oci_mount_new(arena, "/dev", "tmpfs", "tmpfs", "nosuid mode=755 size=64k");
    *list_add(arena, &outer->mounts) =
        oci_mount_new(arena, "/tmp", "tmpfs", "tmpfs", "nosuid nodev mode=1777 size=512m");

    /* The tier starts the reaper, inside its own boundary. */
    plan->launch.wrapper = plan->launch.job_wrapper = NULL;
    if (facts->request.inherited_fds > STREAMS)
        tier_refuse(plan, "--preserve-fds", "passes in only stdio; leave out --preserve-fds and LISTEN_FDS");
}

void tier_plan_container(struct plan *plan, const struct facts *facts)
{
    struct arena *arena = plan->arena;
    const struct tier *tier = tier_of(&plan->saved.profile);
    if (facts->tier.problem)
        plan_refuse(plan, RULE_PROFILE, "isolation", "the profile %s needs the tier %s: %s",
                    plan->saved.profile_name, tier->name, facts->tier.problem);
    if (facts->tier.problem || !tier->program)
        return;
    /* These hooks would run beside the tier's program, outside its boundary. */
    if (plan->config.hooks.start_container.count)
        tier_refuse(plan, "hooks.startContainer", "cannot run startContainer hooks; remove them");

    plan->saved.tier_program = facts->tier.program;
    begin_outer_config(plan, facts);
    files_add(arena, &plan->files, FILE_DIRECTORY, OUTER_ROOT, NULL);
    files_add(arena, &plan->files, FILE_DIRECTORY, OUTER_ROOT WORKLOAD_ROOT, NULL);
    if (pod_is_pause(plan)) {
        pod_plan_pause(plan, facts);
        return;
    }
    list_append(arena, &plan->launch.outer->mounts, facts->tier.mounts);
    list_append(arena, &plan->files, facts->tier.links);
    tier->plan_container(plan, facts);
    /* Last, because the tier may have refused one particular socket, which says more. */
    if (plan->saved.profile.mounts.allow_sockets.count)
        tier_refuse(plan, "mounts",
                    "cannot reach the host's sockets; remove mounts.allowSockets from the profile");
}

void tier_plan_exec(struct plan *plan, const struct facts *facts)
{
    const struct tier *tier = tier_of(&plan->saved.profile);
    if (!tier->program)
        return;
    if (plan->saved.is_pause)
        tier_refuse(plan, "process", "has no kernel in a pod's pause container; choose another container");
    begin_outer_config(plan, facts);
    tier->plan_exec(plan, facts);
}
