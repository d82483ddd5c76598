/* The step of `create` that starts `watch` and hands it to the supervisor, and that of `delete` which ends
 * it. */
#include <fcntl.h>
#include <sys/stat.h>

#include "runtime/lifecycle/supervision.h"
#include "runtime/lifecycle/supervisor_client.h"
#include "runtime/watch/attach.h"
#include "runtime/watch/exec_hook.h"
#include "specs/base/fd.h"

static int hand_over(const struct container *container, const struct watch_descriptors *descriptors,
                     struct error *err)
{
    list_each (descriptor, *descriptors) {
        uint8_t part = (uint8_t)descriptor->part;
        struct control_message message = {CONTROL_WATCH, .fds[CONTROL_FD] = descriptor->fd, .body = &part,
                                          .length = sizeof part};
        if (supervisor_ask(container, message, err) < 0)
            return -1;
    }
    return 0;
}

int supervision_watch_activity(struct creation *creation, struct error *err)
{
    const struct plan *plan = creation->plan;
    struct profile_watch wanted = plan->saved.profile.watch;
    if (!wanted.programs && !plan->watched_binds.count)
        return 0;

    struct record *record = &creation->container.record;
    struct stat status;
    auto_close int cgroup = open(cgroup_v2_folder(&record->cgroup), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (cgroup < 0 || fstat(cgroup, &status) < 0)
        return error_errno(err, "open %s", cgroup_v2_folder(&record->cgroup));
    /* A cgroup's id is its inode number. We record it, since systemd may remove the cgroup before `delete`.
     */
    record->watched_cgroup = wanted.programs ? status.st_ino : 0;

    struct watch_request request = {wanted.programs, .cgroup = cgroup, .cgroup_id = status.st_ino};
    struct watch_descriptors descriptors = {0};
    bool has_failed = watched_mounts_open(plan->arena, creation->launch.pid, &plan->watched_binds,
                                          &request.mounts, err) < 0 ||
                      watch_attach(plan->arena, &request, &descriptors, err) < 0 ||
                      hand_over(&creation->container, &descriptors, err) < 0;
    list_each (mount, request.mounts)
        fd_close(&mount->fd);
    list_each (descriptor, descriptors)
        fd_close(&descriptor->fd);
    return has_failed ? -1 : 0;
}

void supervision_end_activity(const struct container *container)
{
    const struct record *record = &container->record;
    if (!record->watched_cgroup || container_predates_boot(container))
        return;
    /* If the cgroup has outlived our delete, a later container has taken it over, and its id too. */
    struct stat status;
    if (stat(cgroup_v2_folder(&record->cgroup), &status) < 0 || status.st_ino != record->watched_cgroup)
        exec_hook_remove(record->watched_cgroup);
}
