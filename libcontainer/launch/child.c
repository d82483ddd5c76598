#include "libcontainer/launch/child.h"

#include <errno.h>
#include <linux/keyctl.h>
#include <linux/sched.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "libcontainer/process/attributes.h"
#include "libcontainer/process/pidfd.h"
#include "libcontainer/process/terminal.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/log.h"

static int log_channel = -1;

/* The child's stderr is the container's, and the log file is a descriptor that it must not keep. */
static void log_through_runtime(enum log_level level, const char *text)
{
    struct message message = {.type = MESSAGE_LOG, .value = (int)level};
    snprintf(message.text.message, sizeof message.text.message, "%s", text);
    ignore_result(channel_send(log_channel, &message, -1));
}

int child_clone_flags(const struct launch *launch)
{
    /* A cgroup namespace is rooted where the process is, so it waits until that is settled. */
    return launch->namespaces.new_flags & ~(CLONE_NEWCGROUP | CLONE_NEWTIME);
}

/* Returns in the final process. That is the runtime's child, so that the runtime can wait for it. */
static int pass_through_stage(struct launch *launch, struct error *err)
{
    if (child_await_runtime(launch, err) < 0 ||
        (launch->init_pidfd >= 0 ? child_stage_exec : child_stage_init)(launch, err) < 0)
        return -1;
    /* In an outer pid namespace we do not learn the pid by which the runtime knows it, so we send a pidfd. */
    int pidfd = -1;
    pid_t pid = process_clone(CLONE_PARENT | child_clone_flags(launch), -1,
                              launch->outer_pid_namespace < 0 ? NULL : &pidfd);
    if (pid < 0)
        return error_errno(err, errno == ENOMEM ? "clone, into a pid namespace whose init may have ended"
                                                : "clone");
    if (pid > 0)
        _exit(child_tell_runtime(launch, MESSAGE_PID, pid, pidfd, err) < 0);
    return 0;
}

void child_main(struct launch *launch, bool is_stage)
{
    log_channel = launch->channel;
    log_configure(log_through_runtime, log_is_debug());

    struct message failure = {.type = MESSAGE_FAILED};
    struct error *err = &failure.text;
    if ((!is_stage || pass_through_stage(launch, err) == 0) && child_await_runtime(launch, err) == 0)
        ignore_result((launch->init_pid ? child_become_exec : child_become_init)(launch, err));
    ignore_result(channel_send(launch->channel, &failure, -1));
    _exit(failure.text.code == ENOENT                                   ? 127
          : failure.text.code == EACCES || failure.text.code == ENOEXEC ? 126
                                                                        : 1);
}

int child_await_runtime(struct launch *launch, struct error *err)
{
    struct message message;
    if (channel_receive(launch->channel, &message, NULL) < 0 || message.type != MESSAGE_PROCEED)
        return error_set(err, "the runtime has gone");
    launch->state.pid = message.value;
    return 0;
}

int child_tell_runtime(struct launch *launch, enum message_type type, int value, int fd, struct error *err)
{
    struct message message = {.type = type, .value = value};
    return channel_send(launch->channel, &message, fd) < 0 ? error_errno(err, "write to the runtime") : 0;
}

int child_shed_inherited(struct launch *launch, struct error *err)
{
    (void)launch;
    return attributes_shed_inherited(err);
}

int child_enter_cgroup(struct launch *launch, struct error *err)
{
    int result = cgroup_enter(&launch->entrance, err);
    cgroup_close_entrance(&launch->entrance);
    launch->entrance = (struct cgroup_entrance){.unified = -1};
    return result;
}

/* Keeps the container's processes out of this one's memory and /proc entries (CVE-2016-9962). */
int child_hide(struct launch *launch, struct error *err)
{
    (void)launch;
    return prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 ? error_errno(err, "prctl") : 0;
}

/* Files made in a user namespace need an owner that it knows: its root, or else the process's user. */
int child_take_namespace_ids(struct launch *launch, struct error *err)
{
    if (!oci_namespace_find(launch->config, "user") || launch->late_user_namespace >= 0 ||
        identity_assume(0, 0, err) == 0)
        return 0;
    return identity_assume(launch->process->user.uid, launch->process->user.gid, err);
}

int child_new_session(struct launch *launch, struct error *err)
{
    (void)launch;
    return setsid() < 0 ? error_errno(err, "setsid") : 0;
}

int child_new_keyring(struct launch *launch, struct error *err)
{
    /* Where we may not call keyctl, the workload may not either. */
    if (!launch->keep_keyring && syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, NULL) < 0 &&
        errno != ENOSYS && errno != EPERM)
        return error_errno(err, "keyctl");
    return 0;
}

int child_open_terminal(struct launch *launch, struct error *err)
{
    if (!launch->process->terminal)
        return 0;
    bool is_init = !launch->init_pid;
    auto_close int joined_root =
        is_init ? -1 : open(launch->extras.outer ? WORKLOAD_ROOT : "/", O_PATH | O_CLOEXEC);
    __attribute__((cleanup(terminal_close))) struct terminal terminal = {-1, -1};
    uint32_t owner;
    if (!oci_id_to_host(&launch->rootfs.owners.uids, launch->process->user.uid, &owner))
        return error_set(err, "process.user.uid: has no id in the user namespace");
    if (terminal_open(is_init ? launch->rootfs.root : joined_root, &launch->process->console_size, owner,
                      &terminal, err) < 0 ||
        (is_init && rootfs_bind_console(&launch->rootfs, terminal.peer, err) < 0) ||
        terminal_adopt(&terminal, err) < 0)
        return -1;
    return child_tell_runtime(launch, MESSAGE_TERMINAL, 0, terminal.master, err);
}
