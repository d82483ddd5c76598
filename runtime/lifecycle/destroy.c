#include <errno.h>
#include <signal.h>

#include "libcontainer/disk/quota.h"
#include "libcontainer/process/command.h"
#include "libcontainer/process/pidfd.h"
#include "runtime/lifecycle/hidden_files.h"
#include "runtime/lifecycle/lifecycle.h"
#include "runtime/lifecycle/supervision.h"
#include "runtime/lifecycle/workspaces.h"
#include "runtime/state/id_range.h"
#include "runtime/workspace/copies.h"
#include "specs/base/fd.h"
#include "specs/base/log.h"
#include "specs/base/step.h"

STEP_TYPE(destroy_step, container);

static int report_hidden_files(struct container *container, struct error *err)
{
    (void)err;
    hidden_files_report(container);
    return 0;
}

static int end_processes(struct container *container, struct error *err)
{
    auto_close int pidfd = container_open_init(container);
    if (pidfd >= 0 && lifecycle_kill(container, SIGKILL, true, err) < 0)
        return -1;
    /* Init may have been moved out of the group by someone on the host. */
    if (pidfd >= 0 && process_signal(pidfd, SIGKILL) < 0 && errno != ESRCH)
        return error_errno(err, "kill init");
    if (pidfd >= 0 && !process_await_end(pidfd, KILL_WAIT_MILLISECONDS))
        return error_set(err, "process %d does not end; it may be waiting for a disk or network file system",
                         container->record.pid);
    return 0;
}

static int end_supervisor(struct container *container, struct error *err)
{
    (void)err;
    if (!container->runtime->is_bare)
        supervision_after_end(container);
    return 0;
}

static int end_watch(struct container *container, struct error *err)
{
    (void)err;
    supervision_end_activity(container);
    return 0;
}

static int remove_cgroup(struct container *container, struct error *err)
{
    return cgroup_destroy(&container->record.cgroup, err) < 0 ? -1 : rdt_destroy(&container->record.rdt, err);
}

static int settle_workspaces(struct container *container, struct error *err)
{
    workspaces_settle(container);
    return copies_remove(container, err);
}

static int release_id_range(struct container *container, struct error *err)
{
    return container->runtime->is_bare ? 0 : id_range_release(container, err);
}

/* The root is the engine's, which may have removed it already. The files keep their project, for a restart.
 */
static int lift_quota(struct container *container, struct error *err)
{
    struct saved_plan saved;
    if (!container->runtime->is_bare && saved_plan_load(container, &saved, err) == 0 && saved.disk.project)
        ignore_result(quota_limit(saved.disk.folder, saved.disk.project, 0, err));
    return 0;
}

static int finish_log(struct container *container, struct error *err)
{
    (void)err;
    if (!container->runtime->is_bare)
        supervision_finish_log(container);
    return 0;
}

static int remove_state(struct container *container, struct error *err)
{
    return container_remove(container, err);
}

/* Each step can be repeated after a failure. The container's mounts need none: they end with its namespace.
 */
static const struct destroy_step destroy_steps[] = {
    /* First, while it may still be possible to ask what the container sees. */
    {"report hidden files", report_hidden_files},
    {"end processes", end_processes},
    /* Before the cgroup goes, because the supervisor's last act is to log what the cgroup used. */
    {"end supervisor", end_supervisor},
    {"remove cgroup", remove_cgroup},
    {"end watch", end_watch},
    /* Only now is it certain that no process of the workload can still change them. */
    {"settle workspaces", settle_workspaces},
    {"release id range", release_id_range},
    {"lift quota", lift_quota},
    /* After every step that logs, and after every one whose failure would leave the container existing. */
    {"finish log", finish_log},
    /* Last, because a second attempt needs the record to find all the rest. */
    {"remove state", remove_state},
};

int lifecycle_destroy(struct container *container, struct error *err)
{
    if (steps_run(destroy_steps, container, err) < 0)
        return error_context(err, "delete container %s", container->id);
    container_unlock(container);

    /* Run the hooks one by one, because the spec wants the remaining ones to run after one has failed. */
    struct oci_state state = container_state(container, STATUS_STOPPED);
    list_each (hook, container->record.hooks.poststop) {
        struct error failure;
        if (hooks_run("poststop", &(struct oci_hook_list){hook, 1, 0}, &state, NULL, &failure) < 0)
            log_warning("%s", failure.message);
    }
    return 0;
}
