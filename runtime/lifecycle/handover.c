#include "runtime/lifecycle/handover.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "libcontainer/process/terminal.h"
#include "runtime/lifecycle/foreground.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/number.h"

#define MAX_PASSED_FDS 65536

/* Passes on systemd's activation sockets, if LISTEN_PID says that they are meant for this very process. */
static int pass_activation_sockets(struct launch *launch, struct error *err)
{
    const char *count_text = getenv("LISTEN_FDS"), *pid_text = getenv("LISTEN_PID");
    uint64_t count, pid;
    if (!count_text || (pid_text && (!number_parse(pid_text, INT32_MAX, &pid) || (pid_t)pid != getpid())))
        return 0;
    if (!number_parse(count_text, MAX_PASSED_FDS, &count))
        return error_set(err, "LISTEN_FDS: expected a number of descriptors, got \"%.80s\"", count_text);
    launch->inherited_fds += (int)count;
    oci_env_set(launch->arena, launch->process, "LISTEN_FDS", count_text);
    oci_env_set(launch->arena, launch->process, "LISTEN_PID", "1");
    const char *names = getenv("LISTEN_FDNAMES");
    if (names)
        oci_env_set(launch->arena, launch->process, "LISTEN_FDNAMES", names);
    return 0;
}

int handover_prepare(const struct handover *handover, struct launch *launch, struct error *err)
{
    bool terminal = launch->process->terminal;
    if (terminal && handover->is_detached && !handover->console_socket)
        return error_set(
            err,
            "cannot allocate a terminal when detaching without --console-socket; give one, or set process.terminal to false");
    if (handover->console_socket && !(terminal && handover->is_detached))
        return error_set(err, "--console-socket needs a process that is detached and has a terminal");
    if (handover->preserve_fds > MAX_PASSED_FDS)
        return error_set(err, "--preserve-fds: at most %d descriptors can be passed on", MAX_PASSED_FDS);
    launch->inherited_fds += (int)handover->preserve_fds;
    if (!handover->is_detached && foreground_follow_stops(launch, err) < 0)
        return -1;
    return launch->init_pid ? 0 : pass_activation_sockets(launch, err);
}

static int send_pidfd(const char *path, const struct launch *launch, struct error *err)
{
    /* Receivers expect runc's name for the kind of process beside the descriptor. */
    const char *kind = launch->init_pid ? "setns" : "standard";
    auto_close int connection = fd_connect(path, SOCK_STREAM, err);
    if (connection < 0)
        return -1;
    return fd_send(connection, kind, strlen(kind), launch->pidfd) < 0 ? error_errno(err, "send") : 0;
}

int handover_finish(struct handover *handover, struct launch *launch, struct error *err)
{
    if (handover->console_socket) {
        auto_close int master = fd_take(&launch->terminal);
        if (terminal_send(handover->console_socket, master, err) < 0)
            return -1;
    }
    if (handover->pidfd_socket && send_pidfd(handover->pidfd_socket, launch, err) < 0)
        return error_context(err, "--pidfd-socket");
    foreground_prepare_terminal(launch);
    const char *pid = arena_format(launch->arena, "%d", launch->pid);
    if (handover->pid_file && file_replace(AT_FDCWD, handover->pid_file, pid, strlen(pid), 0644, err) < 0)
        return error_context(err, "--pid-file");
    handover->has_written_pid = handover->pid_file;
    return 0;
}

void handover_undo(const struct handover *handover)
{
    if (handover->has_written_pid)
        unlink(handover->pid_file);
}
