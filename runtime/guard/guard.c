#include "runtime/guard/guard.h"

#include <unistd.h>

#include "runtime/audit/writer.h"
#include "runtime/guard/checkpoint.h"
#include "runtime/guard/explanation.h"
#include "runtime/guard/id_range.h"
#include "runtime/guard/judge.h"
#include "runtime/isolation/native/native.h"
#include "runtime/lifecycle/agent_folder.h"
#include "runtime/lifecycle/credentials.h"
#include "runtime/lifecycle/network.h"
#include "runtime/lifecycle/supervision.h"
#include "runtime/plan/baseline.h"
#include "runtime/plan/harden.h"
#include "runtime/state/helper_path.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/log.h"
#include "specs/base/path.h"

/* CRIU would drop a Landlock domain unseen, and turn the errors that a listener gives into ENOSYS. */
static void confine(struct launch *launch, const struct saved_plan *saved, bool for_criu)
{
    struct seccomp_baseline *baseline = baseline_for(launch->arena, saved);
    baseline->wants_listener = !for_criu;
    launch->extras.baseline = baseline;
    launch->extras.use_landlock = !for_criu && landlock_version() > 0;
}

static int admit(struct creation *creation, struct error *err)
{
    struct launch *launch = &creation->launch;
    struct survey survey = {.sources = &creation->sources,
                            .namespaces = &launch->namespaces,
                            .cgroup = &creation->container.record.cgroup};
    creation->admission = arena_new(launch->arena, struct admission);
    struct plan *plan = &creation->admission->plan;
    if (judge_config(creation->runtime, survey, &creation->config, creation->admission, err) < 0)
        return -1;
    if (creation->no_pivot)
        plan_refuse(
            plan, "privileged", "--no-pivot",
            "--no-pivot leaves the host's mounts beneath the container; move the host's root off the ramdisk");
    if (checkpoint_admit(creation, err) < 0 ||
        supervision_check(&creation->container, "create", plan, err) < 0 ||
        credentials_check_files(&plan->saved.profile, err) < 0)
        return -1;
    creation->warnings = plan->warnings;

    confine(launch, &plan->saved, native_is_checkpointable(&plan->saved));
    launch->rootfs.extras = plan->rootfs;
    launch->extras.holds_network = true;
    launch->extras.user_namespace_last = plan->needs_id_range;
    return 0;
}

/* Added after the verdict, which would refuse a bind of our own files. */
static void bind_own_file(struct creation *creation, size_t index, const char *source,
                          const char *destination)
{
    struct arena *arena = creation->runtime->arena;
    *list_insert(arena, &creation->config.mounts, index) = (struct oci_mount){
        destination, "bind", source, .options = strings_split(arena, "bind ro nosuid nodev", ' ')};
}

static int inject_file(struct creation *creation, const struct injected_file *file, struct error *err)
{
    const char *name = path_last(file->destination);
    if (file_create_public(creation->container.folder, name, file->content, strlen(file->content), err) < 0)
        return error_context(err, "the container's %s", file->destination);
    /* First, or a link in the image could have its mount point made in one of the host's folders. */
    bind_own_file(creation, 0, path_from(creation->runtime->arena, creation->container.path, name),
                  file->destination);
    return 0;
}

static int add_reaping_init(struct creation *creation, struct error *err)
{
    /* In a pod's shared pid namespace, the pause container reaps. */
    if (!creation->admission->plan.saved.profile.init || !oci_namespace_is_new(&creation->config, "pid"))
        return 0;
    const char *program = helper_find(creation->runtime->arena, "agentrt-init", err);
    if (!program)
        return -1;
    bind_own_file(creation, creation->config.mounts.count, program, INIT_IN_CONTAINER);
    creation->launch.extras.wrapper = INIT_IN_CONTAINER;
    return 0;
}

/* The broker's CA is added once that has started, before the workload runs. */
static int add_trust(struct creation *creation, struct error *err)
{
    const struct plan *plan = &creation->admission->plan;
    struct strings places = {0};
    if (plan->saved.placeholders.count && credentials_gather_roots(creation, plan, &places, err) < 0)
        return -1;
    list_each (place, places)
        bind_own_file(creation, config_covers(&creation->config, *place) ? creation->config.mounts.count : 0,
                      path_from(creation->runtime->arena, creation->container.path, TRUST_FILE), *place);
    return 0;
}

static int add_agent_folder(struct creation *creation, struct error *err)
{
    const struct container *container = &creation->container;
    const struct saved_plan *saved = &creation->admission->plan.saved;
    size_t index = 0; /* as early as it can be, for the same reason as a file */
    list_each (mount, creation->config.mounts)
        if (text_is_one_of(mount->destination, "/run /var/run"))
            index = list_index(creation->config.mounts, mount) + 1;
    if (saved->has_agent_folder)
        bind_own_file(creation, index, path_from(creation->runtime->arena, container->path, AGENT_FOLDER),
                      AGENT_FOLDER_INSIDE);
    return agent_folder_make(container, saved, &creation->config.linux.resources, err);
}

static int prepare(struct creation *creation, struct error *err)
{
    const struct plan *plan = &creation->admission->plan;
    if (container_store(&creation->container, SAVED_PLAN_FILE, &saved_plan_shape, &plan->saved, err) < 0 ||
        supervision_record_create(creation, err) < 0 || checkpoint_prepare(creation, err) < 0 ||
        add_agent_folder(creation, err) < 0 || explanation_save(&creation->container, plan, err) < 0 ||
        (plan->needs_id_range && id_range_claim(&creation->container, &creation->config, err) < 0))
        return -1;
    list_each (file, plan->files)
        if (inject_file(creation, file, err) < 0)
            return -1;
    if (add_trust(creation, err) < 0 || add_reaping_init(creation, err) < 0)
        return -1;
    return backend_carry(&creation->container, &plan->saved, creation->restore, &creation->launch, err);
}

static int admit_exec(struct execution *execution, struct error *err)
{
    const struct container *container = execution->container;
    struct launch *launch = &execution->launch;
    struct plan plan = {.arena = launch->arena};
    if (saved_plan_load(container, &plan.saved, err) < 0)
        return -1;
    harden_exec(&plan, launch->config, launch->process);
    if (!container->runtime->is_rootless)
        check_not_host_root(&plan, launch->config, launch->process);
    confine(launch, &plan.saved, false);
    if (supervision_check(container, "exec", &plan, err) < 0)
        return -1;
    return backend_carry(container, &plan.saved, execution->checkpoint, launch, err);
}

static int admit_update(const struct container *container, const struct oci_resources *current,
                        struct oci_resources *update, struct error *err)
{
    struct plan plan = {.arena = container->runtime->arena};
    if (saved_plan_load(container, &plan.saved, err) < 0)
        return -1;
    drop_engine_defaults(&plan, &container->record.annotations, update);
    harden_update(&plan, current, update);
    return supervision_check(container, "update", &plan, err);
}

static int after_update(const struct container *container, const struct oci_resources *current,
                        struct error *err)
{
    struct saved_plan saved;
    return saved_plan_load(container, &saved, err) < 0
               ? -1
               : agent_folder_show_limits(container, &saved, current, err);
}

const struct guard agentrt_guard = {
    .admit = admit,
    .prepare = prepare,
    .attach = network_attach,
    .supervise = supervision_supervise,
    .watch = supervision_watch,
    .before_start = supervision_before_start,
    .admit_exec = admit_exec,
    .watch_exec = supervision_watch_exec,
    .admit_update = admit_update,
    .after_update = after_update,
    .after_end = supervision_after_end,
    .release = id_range_release,
};
