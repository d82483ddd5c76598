#include <errno.h>
#include <signal.h>

#include "libcontainer/process/pidfd.h"
#include "runtime/lifecycle/lifecycle.h"
#include "specs/base/fd.h"

/* In a shared pid namespace, init's children outlive it. */
static bool has_members(const struct container *container)
{
    struct pids pids;
    return cgroup_list(container->runtime->arena, &container->record.cgroup, &pids, UNREAD_ERROR) == 0 &&
           pids.count;
}

int lifecycle_kill(const struct container *container, int signal, bool all, struct error *err)
{
    const struct record *record = &container->record;
    /* A later container may have taken over the cgroup's path. Its processes are not ours to signal. */
    bool has_cgroup = record->cgroup.folders.count && !cgroup_is_taken_over(&record->cgroup);
    /*
     * Kill the whole cgroup if init is no pid 1, whose end would take the others with it. Do so too if the
     * container is paused, since a frozen process cannot end until the cgroup is thawed.
     */
    if (signal == SIGKILL && has_cgroup && (!record->owns_pid_namespace || cgroup_is_frozen(&record->cgroup)))
        all = all || container_status(container) != STATUS_STOPPED || has_members(container);
    /* A tier's program would die of a signal that the workload might handle, so only its launcher gets it. */
    if (all && has_cgroup && (signal == SIGKILL || !record->has_outer_root))
        return cgroup_signal(&record->cgroup, signal, err);

    auto_close int pidfd = container_open_init(container);
    if (pidfd >= 0 && process_signal(pidfd, signal) == 0)
        return 0;
    if (pidfd >= 0 && errno != ESRCH)
        return error_errno(err, "signal container %s", container->id);
    return all ? 0 : error_set(err, "container not running");
}
