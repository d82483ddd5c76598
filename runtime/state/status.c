/* A container's status is never stored. It is read off the kernel, so it cannot be out of date. */
#include <sys/file.h>

#include "libcontainer/process/pidfd.h"
#include "runtime/state/container.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"

/*
 * A start time counts from boot, and a state directory on a disk outlives a boot. So record which boot it
 * was.
 */
static const char *boot_id(struct arena *arena)
{
    const char *id = file_read_or_null(arena, "/proc/sys/kernel/random/boot_id", 64);
    return id ? arena_copy(arena, id, strcspn(id, "\n")) : "";
}

int container_set_init(struct container *container, pid_t pid, struct error *err)
{
    struct record *record = &container->record;
    if (!process_start_time(pid, &record->start_time))
        return error_set(err, "the process ended during set-up");
    record->pid = pid;
    record->boot_id = boot_id(container->runtime->arena);
    return 0;
}

bool container_predates_boot(const struct container *container)
{
    const char *recorded = container->record.boot_id;
    return recorded && !text_is(recorded, boot_id(container->runtime->arena));
}

int container_open_init(const struct container *container)
{
    const struct record *record = &container->record;
    auto_close int pidfd = record->pid ? process_open_checked(record->pid, record->start_time) : -1;
    return pidfd >= 0 && text_is(record->boot_id, boot_id(container->runtime->arena)) ? fd_take(&pidfd) : -1;
}

int container_open_network(const struct container *container, int init, struct error *err)
{
    const char *path = arena_format(container->runtime->arena, "/proc/%d/ns/net", container->record.pid);
    auto_close int network = open(path, O_RDONLY | O_CLOEXEC);
    /*
     * We opened that by pid. It is init's namespace only if init still lives, so that the pid was not reused.
     */
    if (init < 0 || network < 0 || process_await_end(init, 0))
        return error_set(err, "container not running");
    return fd_take(&network);
}

bool container_is_in_network(const struct container *container, int namespace)
{
    struct stat given, own;
    auto_close int init = container_open_init(container);
    auto_close int network = container_open_network(container, init, UNREAD_ERROR);
    return fstat(namespace, &given) == 0 && fstat(network, &own) == 0 && file_is_same(&given, &own);
}

enum container_status container_status(const struct container *container)
{
    if (!container->record.pid) {
        /*
         * With no pid yet, a create either still holds the lock or has died. We try the lock on our own
         * descriptor, so that one which we hold ourselves does not count.
         */
        return flock(container->folder, LOCK_SH | LOCK_NB) < 0 ? STATUS_CREATING : STATUS_STOPPED;
    }
    auto_close int pidfd = container_open_init(container);
    if (pidfd < 0)
        return STATUS_STOPPED;
    if (cgroup_is_frozen(&container->record.cgroup))
        return STATUS_PAUSED;
    /* Opening a FIFO like this fails unless it has a reader, which is init as it waits for `start`. */
    auto_close int fifo = openat(container->folder, START_FIFO, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    return fifo >= 0 ? STATUS_CREATED : STATUS_RUNNING;
}

const char *container_status_name(enum container_status status)
{
    static const char *const names[] = {"creating", "created", "running", "paused", "stopped"};
    return names[status];
}

struct oci_state container_state(const struct container *container, enum container_status status)
{
    const struct record *record = &container->record;
    return (struct oci_state){
        .oci_version = OCI_VERSION,
        .id = container->id,
        .status = container_status_name(status),
        .pid = status == STATUS_STOPPED ? 0 : record->pid,
        .bundle = record->bundle,
        .annotations = record->annotations,
    };
}
