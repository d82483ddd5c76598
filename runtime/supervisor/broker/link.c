#include "runtime/supervisor/broker/link.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "libcontainer/process/channel.h"
#include "runtime/supervisor/helper_process.h"
#include "specs/base/fd.h"
#include "specs/base/path.h"

#define PATIENCE_SECONDS 20

int broker_start(const struct container *container, const char *program, const char *name,
                 uint32_t workload_uid, int *jobs, struct error *err)
{
    struct arena *arena = container->runtime->arena;
    int ends[2];
    unlinkat(container->folder, name, 0);
    auto_close int listener = helper_bind(container->folder, name, SOCK_SEQPACKET, err);
    if (listener < 0)
        return -1;
    if (listen(listener, SOMAXCONN) < 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return error_errno(err, "prepare " BROKER_PROGRAM);
    auto_close int its_end = ends[0];
    *jobs = ends[1];
    const int given[BROKER_DESCRIPTORS] = {-1, -1, -1, [BROKER_CONTROL] = listener, [BROKER_JOBS] = its_end};
    const char *argv[] = {program, arena_format(arena, "%u", workload_uid), NULL};
    auto_close int control = fd_connect(path_from(arena, container->path, name), SOCK_SEQPACKET, err);
    return control < 0 || helper_spawn(argv, given, BROKER_DESCRIPTORS, err) < 0 ? -1 : fd_take(&control);
}

int broker_announce(int control, int init, int saved, struct text *certificate, struct error *err)
{
    const struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    const uint32_t version = BROKER_VERSION;
    struct message answer = {.type = MESSAGE_NONE};
    char *bytes = arena_alloc(certificate->arena, MAX_CERTIFICATE_BYTES, 1);
    ssize_t length = 0;
    if (setsockopt(control, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) == 0 &&
        fd_send(control, &version, sizeof version, init) == 0 &&
        fd_send(control, &version, sizeof version, saved) == 0 &&
        channel_receive(control, &answer, NULL) == 0 && answer.type == MESSAGE_READY)
        length = TEMP_FAILURE_RETRY(read(control, bytes, MAX_CERTIFICATE_BYTES));
    if (answer.type == MESSAGE_FAILED)
        return error_set(err, "%s", answer.text.message);
    if (length <= 0)
        return error_set(err, BROKER_PROGRAM " does not answer; check that OpenSSL 3 is installed");
    text_add_bytes(certificate, bytes, (size_t)length);
    return 0;
}
