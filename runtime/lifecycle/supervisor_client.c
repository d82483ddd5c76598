#include "runtime/lifecycle/supervisor_client.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "libcontainer/process/attributes.h"
#include "libcontainer/process/pidfd.h"
#include "runtime/lifecycle/release_1.h"
#include "runtime/state/helper_path.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/path.h"

#define IDENTITY_FILE "supervisor.json"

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

static pid_t spawn(const struct container *container, const struct oci_config *config, const char *job,
                   const int *fds, int count, struct error *err)
{
    struct arena *arena = container->runtime->arena;
    const char *program = helper_find(arena, SUPERVISOR_PROGRAM, err);
    uint32_t workload_uid; /* on the host. If it has none there, init is about to fail on that */
    if (!oci_id_to_host(&config->linux.uid_mappings, config->process.user.uid, &workload_uid))
        workload_uid = config->process.user.uid;
    const char *argv[] = {
        program, container->runtime->root, container->id, arena_format(arena, "%u", workload_uid), job, NULL};
    return program ? helper_spawn(program, argv, fds, count, err) : -1;
}

int supervisor_start(const struct container *container, struct supervisor_start start, struct error *err)
{
    const char *path =
        helper_find(container->runtime->arena,
                    saved_plan_has_broker(start.plan) ? PROXY_WITH_BROKER_PROGRAM : PROXY_PROGRAM, err);
    auto_close int control = path ? control_listen(container->folder, err) : -1;
    if (control < 0)
        return -1;
    auto_close int proxy = open(path, O_PATH | O_CLOEXEC);
    if (proxy < 0)
        return error_errno(err, "open %s", path);

    const int fds[SUPERVISOR_DESCRIPTORS] = {
        [SUPERVISOR_CONTROL] = control, start.init, start.network_namespace, proxy, start.timer};
    struct identity identity = {
        RECORD_VERSION, spawn(container, start.config, start.job, fds, SUPERVISOR_DESCRIPTORS, err), 0};
    if (identity.pid < 0)
        return -1;
    attributes_move_aside(identity.pid);
    /* No record is needed of one that has ended already: the first request to it fails. */
    if (!text_is(start.job, JOB_SUPERVISE) || !process_start_time(identity.pid, &identity.start_time))
        return 0;
    return container_store(container, IDENTITY_FILE, &identity_shape, &identity, err);
}

int timer_start(const struct container *container, struct launch *launch, bool encloses, struct error *err)
{
    auto_close int ours = -1, its = -1, home = open("/proc/thread-self/ns/pid", O_RDONLY | O_CLOEXEC);
    if (control_pair(&ours, &its, err) < 0)
        return -1;
    /* Entering our own namespace first proves that there is a way back, which only the host's root has. */
    encloses = encloses && setns(home, CLONE_NEWPID) == 0 && unshare(CLONE_NEWPID) == 0;
    pid_t pid = spawn(container, launch->config, JOB_KEEP_TIME, (const int[]){[SUPERVISOR_CONTROL] = its},
                      SUPERVISOR_CONTROL + 1, err);
    if (encloses && pid > 0)
        launch->outer_pid_namespace = open("/proc/thread-self/ns/pid_for_children", O_RDONLY | O_CLOEXEC);
    if (encloses && (setns(home, CLONE_NEWPID) < 0 || (pid > 0 && launch->outer_pid_namespace < 0)))
        return error_errno(err, "put the timer in a pid namespace");
    return pid < 0 ? -1 : fd_take(&ours);
}

int supervisor_connect(const struct container *container, const char *name, struct error *err)
{
    int socket = fd_connect(path_from(container->runtime->arena, container->path, name),
                            SOCK_SEQPACKET | SOCK_NONBLOCK, err);
    return socket < 0
               ? error_set(err, "the supervisor of container %s is gone or does not answer", container->id)
               : socket;
}

int supervisor_tell(const struct container *container, struct control_message message, struct error *err)
{
    if (release_1_tell(container, &message))
        return 0;
    if (message.wants_answer)
        return supervisor_ask(container, message, err);
    auto_close int socket = supervisor_connect(container, CONTROL_SOCKET, err);
    if (socket < 0)
        return -1;
    return control_send(socket, &message) < 0 ? error_errno(err, "the supervisor does not answer") : 0;
}

int supervisor_ask(const struct container *container, struct control_message message, struct error *err)
{
    auto_close int socket = supervisor_connect(container, CONTROL_SOCKET, err);
    struct control_message answer;
    return socket < 0 ? -1
                      : control_call(container->runtime->arena, socket, CONTROL_PATIENCE * 2,
                                     "the supervisor", message, &answer, err);
}

bool supervisor_take_denial(const struct container *container, const char *event, struct json *fields)
{
    struct arena *arena = container->runtime->arena;
    struct json *body = json_new(arena, JSON_OBJECT);
    json_add(body, event, fields);
    struct text text = json_format(arena, body, JSON_ONE_LINE);
    struct control_message message = {CONTROL_DENIAL, .body = text.bytes, .length = text.length};
    return supervisor_ask(container, message, UNREAD_ERROR) == 0;
}

bool supervisor_await_end(const struct container *container)
{
    struct identity identity = {0};
    struct error failure;
    bool stays_for_pod =
        supervisor_ask(container, (struct control_message){.type = CONTROL_FINISH}, &failure) == 0;
    /* After a reboot its pid and start time could be another's, but then nothing would be listening. */
    bool is_stuck = !stays_for_pod && failure.code == EAGAIN, is_old = release_1_tell(container, NULL);
    if (container_fetch(container, IDENTITY_FILE, &identity_shape, &identity, &failure) < 0)
        return false;

    auto_close int pidfd =
        stays_for_pod && !is_old ? -1 : process_open_checked(identity.pid, identity.start_time);
    bool has_ended = pidfd < 0 || process_await_end(pidfd, is_stuck ? 0 : CONTROL_PATIENCE);
    if (!has_ended && (is_stuck || is_old) && process_signal(pidfd, SIGKILL) == 0)
        ignore_result(process_await_end(pidfd, CONTROL_PATIENCE));
    waitpid(identity.pid, NULL, WNOHANG); /* for `run`, whose child it is */
    return true;
}

int supervisor_give_secrets(const struct container *container, const struct profile_credentials *credentials,
                            struct error *err)
{
    list_each (credential, *credentials) {
        struct control_message message = {CONTROL_SECRET, .fds[CONTROL_FD] = credential->fd,
                                          .body = credential->env, .length = strlen(credential->env)};
        if (credential->fd > 0 && supervisor_ask(container, message, err) < 0)
            return -1;
    }
    return 0;
}

int supervisor_ask_denials(const struct container *container, enum control_type when, struct error *err)
{
    auto_close int file = memfd_create("denials", MFD_CLOEXEC);
    struct control_message request = {when, .fds[CONTROL_FD] = file};
    if (file < 0)
        return error_errno(err, "memfd_create");
    return (when == CONTROL_DENIALS ? supervisor_ask : supervisor_tell)(container, request, err) < 0
               ? -1
               : fd_take(&file);
}

int supervisor_read_denials(struct arena *arena, int file, struct history *history, struct error *err)
{
    struct text text;
    struct json *described;
    if (lseek(file, 0, SEEK_SET) < 0 || file_read_fd(arena, file, JSON_MAX_BYTES, &text, err) < 0 ||
        json_parse(arena, &text, JSON_STANDARD, &described, err) < 0)
        return error_set(err, "the supervisor was killed, so only \"agentrt audit %s\" knows of denials",
                         history->id);
    history_set_denials(arena, history, described);
    return 0;
}
