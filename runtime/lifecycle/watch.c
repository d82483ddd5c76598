/* The step of `create` that starts `watch` and hands it to the supervisor, and that of `delete` which ends
 * it. */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/lifecycle/supervision.h"
#include "runtime/lifecycle/supervisor_client.h"
#include "runtime/watch/attach.h"
#include "runtime/watch/shared_hook.h"
#include "specs/base/fd.h"

/* A link to the control socket, if the supervisor has marks to lend. */
#define MARKS_SOCKET "watch.socket"

static bool borrow_marks_from(const struct container *lender, struct marks *marks)
{
    for (enum mark_group group = 0; group < MARK_GROUPS; group++) {
        uint8_t wanted = (uint8_t)group;
        auto_close int socket = supervisor_connect(lender, MARKS_SOCKET, UNREAD_ERROR);
        auto_message struct control_message answer = {0};
        struct control_message request = {CONTROL_WATCH_MARKS, .body = &wanted, .length = sizeof wanted};
        if (socket < 0 || control_call(lender->runtime->arena, socket, CONTROL_PATIENCE / 10,
                                       "the supervisor", request, &answer, UNREAD_ERROR) < 0)
            return false;
        marks->groups[group] = fd_take(&answer.fds[CONTROL_FD]);
    }
    return true;
}

/* If no container of this state root lends any, we make our own. */
static void borrow_marks(const struct runtime *runtime, struct marks *marks)
{
    struct strings ids = {0};
    ignore_result(container_ids(runtime, &ids, UNREAD_ERROR));
    list_each (id, ids) {
        struct container lender = NO_CONTAINER;
        if (container_name(runtime, *id, &lender, UNREAD_ERROR) == 0 && borrow_marks_from(&lender, marks))
            return;
        marks_close(marks);
    }
}

static int hand_over(const struct container *container, const struct watch_descriptors *descriptors,
                     struct error *err)
{
    list_each (descriptor, *descriptors) {
        uint8_t part = (uint8_t)descriptor->part;
        struct control_message message = {CONTROL_WATCH, .fds[CONTROL_FD] = descriptor->fd, .body = &part,
                                          .length = sizeof part};
        if (supervisor_ask(container, message, err) < 0)
            return -1;
        if (part == WATCH_MARKS + MARK_GROUPS - 1 &&
            linkat(container->folder, CONTROL_SOCKET, container->folder, MARKS_SOCKET, 0) < 0)
            return error_errno(err, "make " MARKS_SOCKET);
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
    record->watched_cgroup = status.st_ino;

    struct watch_request request = {wanted.programs, .cgroup = cgroup, .cgroup_id = status.st_ino,
                                    .marks = NO_MARKS};
    if (plan->watched_binds.count)
        borrow_marks(creation->container.runtime, &request.marks);
    struct watch_descriptors descriptors = {0};
    bool has_failed = watched_mounts_open(plan->arena, creation->launch.pid, &plan->watched_binds,
                                          &request.mounts, err) < 0 ||
                      watch_attach(plan->arena, &request, &descriptors, err) < 0 ||
                      hand_over(&creation->container, &descriptors, err) < 0;
    marks_close(&request.marks);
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
        shared_hooks_remove(record->watched_cgroup);
}
