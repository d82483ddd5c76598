/*
 * Calls that the baseline denies wait here for their error. No call is ever let
 * through, though setuid_bits.c carries some out in the caller's place. Once a listener is closed the kernel
 * fails its calls with ENOSYS.
 */
#include <errno.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <seccomp.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "runtime/plan/baseline.h"
#include "runtime/supervisor/supervisor.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"

void syscalls_adopt(struct supervisor *supervisor, int listener)
{
    /* Caller and supervisor then take turns on one CPU, which is several times faster. */
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SET_FLAGS, SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP);
    *list_add(supervisor->runtime.arena, &supervisor->listeners) = listener;
}

/* The file stays open for the next call of a flood. If its thread has ended, reading it fails. */
static const char *caller_name(struct arena *arena, struct supervisor *supervisor, uint32_t caller)
{
    char name[64];
    ssize_t length = caller == supervisor->caller ? pread(supervisor->caller_name, name, sizeof name, 0) : -1;
    if (length <= 0) {
        fd_close(&supervisor->caller_name);
        supervisor->caller = caller;
        supervisor->caller_name = open(arena_format(arena, "/proc/%u/comm", caller), O_RDONLY | O_CLOEXEC);
        length = pread(supervisor->caller_name, name, sizeof name, 0);
    }
    return length > 0 ? arena_copy(arena, name, (size_t)length - 1) : NULL;
}

static void deny(struct supervisor *supervisor, int *listener)
{
    struct pollfd state = {*listener, POLLIN, 0};
    if (poll(&state, 1, 0) == 1 && state.revents == POLLHUP)
        fd_close(listener); /* all of its processes have ended */
    struct seccomp_notif call = {0};
    if (!(state.revents & POLLIN) || ioctl(*listener, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0)
        return; /* a signal took the caller out of it */

    auto_arena struct arena arena = {0};
    char *known = seccomp_syscall_resolve_num_arch(call.data.arch, call.data.nr);
    const char *name = known ? arena_string(&arena, known) : arena_format(&arena, "%d", call.data.nr);
    free(known);
    if (setuid_bits_serve(supervisor, *listener, &call, name))
        return;
    const char *caller = caller_name(&arena, supervisor, call.pid);
    bool is_socket = text_is_one_of(name, "socket socketpair");

    struct json *fields = json_new(&arena, JSON_OBJECT);
    json_add(fields, "syscall", json_string(&arena, name));
    json_add(fields, "rule", json_string(&arena, baseline_rule(name)));
    if (is_socket)
        json_add(fields, "family", json_unsigned(&arena, (uint32_t)call.data.args[0]));
    if (caller)
        json_add(fields, "comm", json_string(&arena, caller));
    /* sudo, su and useradd try the kernel's audit socket in passing, and do well without it. */
    bool is_in_passing = is_socket && call.data.args[0] == AF_NETLINK && call.data.args[2] == NETLINK_AUDIT;
    /* First, so that a program which looks for the reason finds it. */
    if (!is_in_passing)
        tally_add(&supervisor->tally, "syscall.denied", fields, 1);

    struct seccomp_notif_resp answer = {.id = call.id, .error = is_socket ? -EAFNOSUPPORT : -EPERM};
    ioctl(*listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
}

void syscalls_watch(struct supervisor *supervisor)
{
    for (size_t i = supervisor->listeners.count; i-- > 0;)
        if (supervisor->listeners.items[i] < 0)
            list_remove(&supervisor->listeners, i);
    list_each (listener, supervisor->listeners)
        supervisor_watch(supervisor, listener, POLLIN, deny);
}
