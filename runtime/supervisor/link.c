#include "runtime/supervisor/link.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "libcontainer/base/fd.h"
#include "libcontainer/base/file.h"
#include "libcontainer/base/path.h"
#include "libcontainer/process/pidfd.h"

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

static int make_mailbox(const struct container *container, struct error *err)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/" MAILBOX, container->folder);
    auto_close int mailbox = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (mailbox < 0 || bind(mailbox, (struct sockaddr *)&address, sizeof address) < 0)
        return error_errno(err, "create " MAILBOX);
    return fd_take(&mailbox);
}

static int connect_mailbox(const struct container *container, struct error *err)
{
    return fd_connect(path_from(container->runtime->arena, container->path, MAILBOX), SOCK_DGRAM, err);
}

/* With no environment, terminal or descriptor of the caller's. Returns an errno value. */
static int spawn(const char *const *argv, int mailbox, int report, int init, pid_t *pid)
{
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    posix_spawn_file_actions_init(&files);
    int code = ENOMEM;
    if (posix_spawn_file_actions_adddup2(&files, mailbox, SUPERVISOR_MAILBOX) == 0 &&
        posix_spawn_file_actions_adddup2(&files, report, SUPERVISOR_REPORT) == 0 &&
        posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0) == 0 &&
        posix_spawn_file_actions_adddup2(&files, init, SUPERVISOR_INIT) == 0 &&
        posix_spawn_file_actions_addclosefrom_np(&files, SUPERVISOR_INIT + 1) == 0)
        code = posix_spawn(pid, argv[0], &files, &attributes, (char *const *)argv, (char *[]){NULL});
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    return code;
}

int supervisor_spawn(const char *program, const struct container *container, int init, uint32_t workload_uid,
                     int *report, struct error *err)
{
    int ends[2];
    auto_close int mailbox = make_mailbox(container, err);
    if (mailbox < 0)
        return -1;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "pipe");
    auto_close int own_end = ends[0], its_end = ends[1];

    const char *argv[] = {program, container->runtime->root, container->id,
                          arena_format(container->runtime->arena, "%u", workload_uid), NULL};
    struct identity identity = {.version = RECORD_VERSION};
    int code = spawn(argv, mailbox, its_end, init, &identity.pid);
    if (code != 0)
        return error_code(err, code, "run %s", program);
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

int supervisor_tell(const struct container *container, enum message_type type, int fd, struct error *err)
{
    const struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    struct message message = {.type = type};
    auto_close int mailbox = connect_mailbox(container, err);
    if (mailbox < 0 || setsockopt(mailbox, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) < 0 ||
        fd_send(mailbox, &message, sizeof message, fd) < 0)
        return error_set(err, "the supervisor of container %s is gone or does not answer", container->id);
    return 0;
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
