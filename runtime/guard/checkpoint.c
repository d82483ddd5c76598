#include "runtime/guard/checkpoint.h"

#include <unistd.h>

#include "libcontainer/process/pidfd.h"
#include "runtime/guard/guard.h"
#include "runtime/guard/image.h"
#include "runtime/guard/judge.h"
#include "runtime/isolation/backend.h"
#include "runtime/lifecycle/lifecycle.h"
#include "runtime/lifecycle/supervision.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/step.h"

struct taking {
    struct container *container;
    struct checkpoint *checkpoint;
    struct plan plan;
    struct oci_config config;
    struct manifest manifest;
};

static void require_enabled(struct plan *plan)
{
    if (!plan->saved.profile.checkpoint)
        plan_refuse(plan, "checkpoint", "checkpoint",
                    "the profile %s has no checkpoints; set \"checkpoint\": true in it before the "
                    "container is created",
                    plan->saved.profile_name);
}

static int admit(struct taking *taking, struct error *err)
{
    const struct container *container = taking->container;
    enum container_status status = container_status(container);
    if (status != STATUS_RUNNING && status != STATUS_PAUSED)
        return error_set(err, "cannot checkpoint %s, which is %s: container not running", container->id,
                         container_status_name(status));
    if (saved_plan_load(container, &taking->plan.saved, err) < 0)
        return -1;
    require_enabled(&taking->plan);
    if (supervision_check(container, "checkpoint", &taking->plan, err) < 0 ||
        container_fetch(container, MANIFEST_FILE, &manifest_shape, &taking->manifest, err) < 0)
        return -1;
    return container_load_config(container, &taking->config, err);
}

/* The tier's launcher runs as an exec does, with the state's file as its output. */
static int ask_engine(struct taking *taking, struct error *err)
{
    const struct checkpoint *checkpoint = taking->checkpoint;
    const int flags = O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC;
    if (container_status(taking->container) == STATUS_PAUSED)
        return error_set(err, "the tier's engine is paused with the container; resume it first");
    /* The engine reads them as the workload's user. The folder above keeps the host's users out. */
    if (mkdirat(checkpoint->image, ENGINE_STATE, 0755) < 0 ||
        fchmodat(checkpoint->image, ENGINE_STATE, 0755, 0) < 0)
        return error_errno(err, "fill %s", checkpoint->image_path);
    auto_close int state = openat(checkpoint->image, ENGINE_STATE "/" ENGINE_STATE_FILE, flags, 0644);
    auto_close int log = openat(checkpoint->work, DUMP_LOG, flags, 0600);
    if (state < 0 || log < 0 || fchmod(state, 0644) < 0)
        return error_errno(err, "fill %s", checkpoint->image_path);

    struct execution execution = {.container = taking->container,
                                  .config = taking->config,
                                  .process = taking->config.process,
                                  .checkpoint = checkpoint,
                                  .output = (const int[]){state, log}};
    execution.process.terminal = false;
    execution.process.args = strings_split(taking->plan.arena, "agentrt checkpoint", ' ');
    if (lifecycle_exec(&execution, err) < 0)
        return -1;
    fd_close(&execution.launch.pidfd);
    int status = process_reap(execution.launch.pid);
    if (status != 0)
        return error_set(err, "the tier's engine failed with status %d; see %s/" DUMP_LOG, status,
                         checkpoint->work_path);
    return image_describe(taking->plan.arena, checkpoint, &taking->manifest, err);
}

/* The manifest comes first, so that nothing is left to fail once CRIU has ended the container. */
static int ask_criu(struct taking *taking, struct error *err)
{
    struct externals *externals = &taking->manifest.externals;
    if (native_survey(taking->container, &taking->config, externals, err) < 0 ||
        image_describe(taking->plan.arena, taking->checkpoint, &taking->manifest, err) < 0)
        return -1;
    return native_dump(taking->container, taking->checkpoint, externals, err);
}

static int save(struct taking *taking, struct error *err)
{
    struct arena *arena = taking->plan.arena;
    const struct checkpoint *checkpoint = taking->checkpoint;
    struct json *fields = json_new(arena, JSON_OBJECT);
    json_add(fields, "image", json_string(arena, checkpoint->image_path));
    /* First, because the container may end with the next step. */
    if (supervision_record(taking->container, &taking->plan.saved, "checkpoint", fields, err) < 0)
        return -1;
    return native_is_checkpointable(&taking->plan.saved) ? ask_criu(taking, err) : ask_engine(taking, err);
}

int checkpoint_take(struct container *container, struct checkpoint *checkpoint, struct error *err)
{
    struct taking taking = {container, checkpoint, .plan.arena = container->runtime->arena};
    if (admit(&taking, err) < 0 || image_create(taking.plan.arena, checkpoint, &taking.config, err) < 0)
        return -1;
    if (save(&taking, err) < 0) {
        image_discard(checkpoint);
        return error_context(err, "checkpoint %s", container->id);
    }
    return checkpoint->leave_running ? 0 : lifecycle_destroy(container, err);
}

static int admit_native(struct creation *creation, const struct externals *saved, struct error *err)
{
    struct plan *plan = &creation->admission->plan;
    if (saved && saved->streams.count != STREAMS)
        return error_set(err, "--image-path: %s/" MANIFEST_FILE " is damaged", creation->restore->image_path);
    if (creation->launch.inherited_fds > STREAMS)
        plan_refuse(plan, "checkpoint", "--preserve-fds",
                    "descriptors that are passed on cannot be checkpointed; pass on stdio alone");
    /* They would run outside the container, as root. */
    if (saved && creation->config.hooks.start_container.count)
        plan_refuse(plan, "checkpoint", "hooks.startContainer",
                    "a restore cannot run startContainer hooks; remove them");
    native_name_streams(plan, saved, &creation->admission->manifest.externals);
    if (saved)
        native_plan_restore(&creation->launch, creation->restore, saved);
    return 0;
}

int checkpoint_admit(struct creation *creation, struct error *err)
{
    struct admission *admission = creation->admission;
    struct plan *plan = &admission->plan;
    if (creation->restore && !plan->refusals.count)
        require_enabled(plan);
    if (plan->refusals.count || !plan->saved.profile.checkpoint)
        return 0;
    admission->manifest = manifest_of(plan, &creation->config);
    struct manifest saved = {0};
    if (creation->runtime->has_no_engine)
        plan_refuse(plan, "checkpoint", "checkpoint",
                    "a sandbox has no bundle to be restored with; choose a profile without \"checkpoint\"");
    if (creation->restore) {
        if (image_open(plan->arena, creation->restore, &creation->config, &saved, err) < 0)
            return -1;
        manifest_compare(plan, &saved, &admission->manifest);
    }
    if (plan->refusals.count || !native_is_checkpointable(&plan->saved))
        return 0;
    return admit_native(creation, creation->restore ? &saved.externals : NULL, err);
}

int checkpoint_prepare(struct creation *creation, struct error *err)
{
    const struct admission *admission = creation->admission;
    struct arena *arena = creation->runtime->arena;
    if (!admission->plan.saved.profile.checkpoint)
        return 0;
    if (container_store(&creation->container, MANIFEST_FILE, &manifest_shape, &admission->manifest, err) < 0)
        return -1;
    if (!creation->restore)
        return 0;
    struct json *fields = json_new(arena, JSON_OBJECT);
    json_add(fields, "image", json_string(arena, creation->restore->image_path));
    return supervision_record(&creation->container, &admission->plan.saved, "restore", fields, err);
}
