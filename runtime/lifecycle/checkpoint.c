/* Taking a checkpoint (docs/reference/checkpoint.md). A restore is a create whose request names one. */
#include "libcontainer/process/pidfd.h"
#include "libcontainer/rootfs/mount_api.h"
#include "runtime/lifecycle/lifecycle.h"
#include "runtime/lifecycle/supervision.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"

/* Starts the tier's launcher as an exec, with the directory to save to as stdout and the log as stderr. */
static int save_by_tier(const struct container *container, struct checkpoint *checkpoint,
                        const struct oci_config *config, const struct manifest *manifest, struct error *err)
{
    struct arena *arena = container->runtime->arena;
    if (container_status(container) == STATUS_PAUSED)
        return error_set(err, "the tier's program is paused with the container; resume it first");
    /*
     * Anyone may read this directory, since a restore does so as the workload's user. The one above it keeps
     * the host's users out.
     */
    struct planned_file state = {FILE_DIRECTORY, .name = TIER_STATE};
    if (files_write(checkpoint->directory, &(struct planned_files){&state, 1, 0}, err) < 0)
        return error_context(err, "%s", checkpoint->path);
    auto_close int directory = openat(checkpoint->directory, TIER_STATE, O_PATH | O_CLOEXEC);
    /* Pass it as a mount of its own, so that the launcher cannot leave it by "..". */
    auto_close int mount = directory < 0 ? -1 : mount_clone(directory, false);
    auto_close int log =
        openat(checkpoint->work, DUMP_LOG, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (mount < 0 || log < 0)
        return error_errno(err, "fill %s", checkpoint->path);

    struct execution execution = {container, *config, config->process, .checkpoint = checkpoint,
                                  .output = (const int[]){mount, log}};
    execution.process.terminal = false;
    execution.process.args = strings_split(arena, "agentrt checkpoint", ' ');
    if (lifecycle_exec(&execution, err) < 0)
        return -1;
    fd_close(&execution.launch.pidfd);
    int status = process_reap(execution.launch.pid);
    if (status != 0)
        return error_set(err, "the tier's program failed with status %d; see %s/" DUMP_LOG, status,
                         checkpoint->work_path);
    return checkpoint_write_manifest(arena, checkpoint, manifest, err);
}

int lifecycle_log_checkpoint(const struct container *container, const struct saved_plan *saved,
                             const char *event, const struct checkpoint *checkpoint, struct error *err)
{
    struct json *fields = json_new(container->runtime->arena, JSON_OBJECT);
    json_add(fields, "image", json_string(container->runtime->arena, checkpoint->path));
    return supervision_record(container, saved, event, fields, err);
}

int lifecycle_checkpoint(struct container *container, struct checkpoint *checkpoint, struct error *err)
{
    struct arena *arena = container->runtime->arena;
    struct saved_plan saved;
    struct oci_config config;
    struct manifest manifest = {0};
    enum container_status status = container_status(container);
    if (status != STATUS_RUNNING && status != STATUS_PAUSED)
        return error_set(err, "cannot checkpoint %s, which is %s: container not running", container->id,
                         container_status_name(status));
    if (saved_plan_load(container, &saved, err) < 0 ||
        supervision_check(container, "checkpoint", plan_checkpoint(arena, &saved, checkpoint), err) < 0 ||
        container_fetch(container, MANIFEST_FILE, &manifest_shape, &manifest, err) < 0 ||
        container_load_config(container, &config, err) < 0 ||
        checkpoint_create(arena, checkpoint, &config, err) < 0)
        return -1;

    /* It is logged first, because saving may end the container. */
    int result = lifecycle_log_checkpoint(container, &saved, "checkpoint", checkpoint, err);
    if (result == 0)
        result = checkpoint_uses_criu(&saved.profile)
                     ? criu_save(container, checkpoint, &config, &manifest, err)
                     : save_by_tier(container, checkpoint, &config, &manifest, err);
    if (result < 0) {
        checkpoint_discard(checkpoint);
        return error_context(err, "checkpoint %s", container->id);
    }
    return checkpoint->leave_running ? 0 : lifecycle_destroy(container, err);
}
