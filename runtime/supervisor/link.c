#include "runtime/supervisor/link.h"

#include <errno.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "libcontainer/process/pidfd.h"
#include "runtime/supervisor/helper_process.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/path.h"

#define MAILBOX "supervisor.socket"
#define IDENTITY_FILE "supervisor.json"
#define PATIENCE_SECONDS 5

struct identity {
    uint32_t version;
    int32_t pid;
    uint64_t start_time;
};

/* clang-format off */
#define T struct identity
static const struct shape identity_shape = OBJECT_SHAPE(T,
    FIELD(T, version, "version", INTEGER(uint32_t, 1, RECORD_VERSION), FIELD_REQUIRED),
    FIELD(T, pid, "pid", INTEGER(int32_t, 1, INT32_MAX), FIELD_REQUIRED),
    FIELD(T, start_time, "startTime", &uint64_shape, FIELD_REQUIRED));
/* clang-format on */

static int connect_mailbox(const struct container *container, struct error *err)
{
    return fd_connect(path_from(container->runtime->arena, container->path, MAILBOX), SOCK_DGRAM, err);
}

int supervisor_spawn(const char *program, const struct container *container, int init, uint32_t workload_uid,
                     int *report, struct error *err)
{
    int ends[2];
    auto_close int mailbox = helper_bind(container->folder, MAILBOX, SOCK_DGRAM, err);
    if (mailbox < 0)
        return -1;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "pipe");
    auto_close int own_end = ends[0], its_end = ends[1];

    const char *argv[] = {program, container->runtime->root, container->id,
                          arena_format(container->runtime->arena, "%u", workload_uid), NULL};
    const int fds[] = {
        [SUPERVISOR_MAILBOX] = mailbox, [SUPERVISOR_REPORT] = its_end, -1, [SUPERVISOR_INIT] = init};
    struct identity identity = {.version = RECORD_VERSION,
                                .pid = helper_spawn(argv, fds, array_length(fds), err)};
    if (identity.pid < 0)
        return -1;
    *report = fd_take(&own_end);
    /* If it has ended already, its report says why. If we die first, it ends with init. */
    if (!process_start_time(identity.pid, &identity.start_time))
        return 0;
    return container_store(container, IDENTITY_FILE, &identity_shape, &identity, err);
}

int supervisor_await_ready(int report, struct error *err)
{
    struct message message;
    if (channel_receive(report, &message, NULL) < 0)
        return error_errno(err, "hear from the supervisor");
    if (message.type == MESSAGE_READY)
        return 0;
    return error_set(err, "the supervisor did not start: %.900s",
                     message.type == MESSAGE_FAILED ? message.text.message : "it was killed");
}

/* One message for each descriptor, with its index as the value. */
static int post(const struct container *container, enum message_type type, const int *fds, int count,
                struct error *err)
{
    const struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    auto_close int mailbox = connect_mailbox(container, err);
    int result = mailbox < 0 ? -1 : setsockopt(mailbox, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    for (struct message message = {.type = type}; message.value < count && result == 0; message.value++)
        result = fd_send(mailbox, &message, sizeof message, fds[message.value]);
    if (result < 0)
        return error_set(err, "the supervisor of container %s is gone or does not answer", container->id);
    return 0;
}

int supervisor_tell(const struct container *container, enum message_type type, int fd, struct error *err)
{
    return post(container, type, &fd, 1, err);
}

int supervisor_hand_network(const struct container *container, const int fds[NETWORK_SOURCES],
                            struct error *err)
{
    return post(container, MESSAGE_NETWORK, fds, NETWORK_SOURCES, err);
}

bool supervisor_await_end(const struct container *container)
{
    struct identity identity = {0};
    struct error ignored;
    if (container_fetch(container, IDENTITY_FILE, &identity_shape, &identity, &ignored) < 0)
        return false;
    auto_close int pidfd = process_open_checked(identity.pid, identity.start_time);
    if (pidfd >= 0 && !process_await_end(pidfd, PATIENCE_SECONDS * 1000)) {
        /* After a reboot the pid and time could be another's, but the mailbox would be closed. */
        auto_close int mailbox = connect_mailbox(container, &ignored);
        if (mailbox >= 0 && process_signal(pidfd, SIGKILL) == 0)
            ignore_result(process_await_end(pidfd, PATIENCE_SECONDS * 1000));
    }
    waitpid(identity.pid, NULL, WNOHANG); /* for `run`, whose child it is */
    return true;
}

struct json *supervisor_usage(struct arena *arena, const struct gauges *gauges)
{
    struct json *fields = json_new(arena, JSON_OBJECT);
    uint64_t value;
    if (gauges_read(gauges, GAUGE_CPU_MILLISECONDS, &value))
        json_add(fields, "cpuMs", json_unsigned(arena, value));
    if (gauges_read(gauges, GAUGE_MEMORY_PEAK, &value))
        json_add(fields, "peakMemoryBytes", json_unsigned(arena, value));
    return fields;
}
