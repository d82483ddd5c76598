#include "runtime/supervisor/egress/link.h"

#include <errno.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <unistd.h>

#include "libcontainer/net/loopback.h"
#include "libcontainer/net/visit.h"
#include "libcontainer/process/channel.h"
#include "runtime/network/gate.h"
#include "runtime/supervisor/broker/link.h"
#include "runtime/supervisor/helper_process.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/path.h"

#define PATIENCE_SECONDS 20

struct given {
    int fds[EGRESS_DESCRIPTORS];
};

static void given_close(struct given *given)
{
    array_each (fd, given->fds)
        fd_close(fd);
}

static int open_ports(void *context, struct error *err)
{
    int *fds = ((struct given *)context)->fds;
    if (loopback_listen(SOCK_STREAM, PROXY_PORT, &fds[EGRESS_LISTENER], err) < 0)
        return -1;
    /* Loopback has no congestion, and a host's default such as BBR would pace it. Reno is always there. */
    for (int listener = EGRESS_LISTENER; listener < EGRESS_QUERIES; listener++)
        setsockopt(fds[listener], IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno"));
    return loopback_listen(SOCK_DGRAM, PROXY_PORT, &fds[EGRESS_QUERIES], err);
}

/* 1 if it has answered, 0 if it has ended. */
static int announce(const struct egress_request *request, int control, struct error *err)
{
    const struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    struct egress_part part = {.version = EGRESS_VERSION};
    struct message answer = {.type = MESSAGE_NONE};
    snprintf(part.id, sizeof part.id, "%s", request->container->id);
    int result = setsockopt(control, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    for (size_t i = 0; i < EGRESS_PARTS && result == 0; i++)
        result = fd_send(control, &part, sizeof part, request->parts[i]);
    if ((result < 0 || channel_receive(control, &answer, NULL) < 0) && errno != EPIPE && errno != ECONNRESET)
        return error_errno(err, EGRESS_PROGRAM " does not answer");
    if (answer.type == MESSAGE_FAILED)
        return error_set(err, EGRESS_PROGRAM ": %.900s", answer.text.message);
    return answer.type == MESSAGE_READY;
}

/* Any container of the namespace may be deleted first, so each keeps its own link to the socket. */
static int find_running(const struct container *container, const char *name, struct error *err)
{
    struct arena *arena = container->runtime->arena;
    struct strings ids = {0};
    if (container_ids(container->runtime, &ids, err) < 0)
        return -1;
    list_each (id, ids) {
        const char *path = arena_format(arena, "%s/%s/%s", container->runtime->root, *id, name);
        auto_close int control = fd_connect(path, SOCK_SEQPACKET, err);
        if (control < 0)
            continue;
        if (text_is(*id, container->id))
            return fd_take(&control);
        unlinkat(container->folder, name, 0);
        if (linkat(AT_FDCWD, path, container->folder, name, 0) == 0)
            return fd_take(&control);
    }
    return -1;
}

static int start(const struct egress_request *request, const char *name, int *jobs, struct error *err)
{
    const struct container *container = request->container;
    struct arena *arena = container->runtime->arena;
    __attribute__((cleanup(given_close))) struct given given;
    array_each (fd, given.fds)
        *fd = -1;
    given.fds[EGRESS_BROKER] = fd_take(jobs);
    if (net_visit(request->namespace, open_ports, &given, err) < 0)
        return err->code == EADDRINUSE
                   ? error_context(
                         err, "the network namespace is served from another --root, or its port is taken")
                   : -1;

    unlinkat(container->folder, name, 0);
    if ((given.fds[EGRESS_CONTROL] = helper_bind(container->folder, name, SOCK_SEQPACKET, err)) < 0)
        return -1;
    if (listen(given.fds[EGRESS_CONTROL], SOMAXCONN) < 0 ||
        (request->dial_from >= 0 &&
         (given.fds[EGRESS_DIAL_FROM] = fcntl(request->dial_from, F_DUPFD_CLOEXEC, 0)) < 0))
        return error_errno(err, "prepare " EGRESS_PROGRAM);
    /* First, so that it finds us waiting, and ends if we have died. */
    auto_close int control = fd_connect(path_from(arena, container->path, name), SOCK_SEQPACKET, err);
    const char *argv[] = {request->program, arena_format(arena, "%u", request->workload_uid), NULL};
    if (control < 0 || helper_spawn(argv, given.fds, EGRESS_DESCRIPTORS, err) < 0)
        return -1;
    return fd_take(&control);
}

int egress_announce(const struct egress_request *request, struct error *err)
{
    const struct container *container = request->container;
    struct arena *arena = container->runtime->arena;
    struct stat namespace;
    if (fstat(request->namespace, &namespace) < 0)
        return error_errno(err, "identify the network namespace");
    const char *name = arena_format(arena, "egress-%" PRIu64 ".socket", (uint64_t) namespace.st_ino);
    const char *broker_name = arena_format(arena, "broker-%" PRIu64 ".socket", (uint64_t) namespace.st_ino);
    auto_close int running = find_running(container, name, err), broker = -1, jobs = -1;
    int result = running < 0 ? 0 : announce(request, running, err);
    if (result == 0 && request->program) {
        if (request->broker_program && (broker = broker_start(container, request->broker_program, broker_name,
                                                              request->workload_uid, &jobs, err)) < 0)
            return -1;
        auto_close int started = start(request, name, &jobs, err);
        result = started < 0 ? -1 : announce(request, started, err);
        if (result == 0)
            return error_set(err, "%s ended as it started; check that its libraries are installed",
                             request->program);
    }
    if (result <= 0 || !request->broker_program)
        return result < 0 ? -1 : 0;
    if (broker < 0 && (broker = find_running(container, broker_name, err)) < 0)
        return error_set(err,
                         "the " BROKER_PROGRAM " of its network namespace has ended; start the pod again");
    return broker_announce(broker, request->parts[PART_INIT], request->parts[PART_TERMS],
                           request->certificate, err);
}
