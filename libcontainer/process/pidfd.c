#include "libcontainer/process/pidfd.h"

#include <errno.h>
#include <linux/sched.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/list.h"
#include "specs/base/number.h"

/* Inside another container, seccomp often hides clone3. The child then moves itself, which is slower. */
static pid_t clone_without_clone3(int flags, int cgroup, int *pidfd)
{
    pid_t pid =
        (pid_t)syscall(SYS_clone, flags | SIGCHLD | (pidfd ? CLONE_PIDFD : 0), NULL, pidfd, NULL, NULL);
    if (pid == 0 && cgroup >= 0 && file_write(cgroup, "cgroup.procs", "0", UNREAD_ERROR) < 0)
        _exit(1);
    return pid;
}

pid_t process_clone(int flags, int cgroup, int *pidfd)
{
    struct clone_args arguments = {
        .flags = (unsigned)flags | (pidfd ? CLONE_PIDFD : 0U) | (cgroup >= 0 ? CLONE_INTO_CGROUP : 0),
        .pidfd = (uintptr_t)pidfd,
        .exit_signal = flags & CLONE_PARENT ? 0 : SIGCHLD, /* a sibling inherits ours */
        .cgroup = cgroup >= 0 ? (unsigned)cgroup : 0,
    };
    pid_t pid = (pid_t)syscall(SYS_clone3, &arguments, sizeof arguments);
    return pid < 0 && errno == ENOSYS ? clone_without_clone3(flags, cgroup, pidfd) : pid;
}

/* Fields of /proc/PID/stat, as proc_pid_stat(5) numbers them. */
enum {
    STATE = 3,
    FLAGS = 9,
    THREADS = 20,
    START_TIME = 22
};
#define PF_EXITING 4

struct strings process_read_stat(struct arena *arena, const char *pid)
{
    const char *line = file_read_or_null(arena, arena_format(arena, "/proc/%s/stat", pid), 4096);
    /*
     * The line starts with the process's name, which the process chooses and which may hold brackets and
     * spaces. Parse from the last ")".
     */
    const char *name_end = line ? strrchr(line, ')') : NULL;
    return strings_split(arena, name_end ? arena_format(arena, "- - -%s", name_end + 1) : "", ' ');
}

pid_t process_stat_pid(pid_t pid, size_t field)
{
    auto_arena struct arena arena = {0};
    struct strings fields = process_read_stat(&arena, arena_format(&arena, "%d", pid));
    uint64_t value;
    return field < fields.count && number_parse(fields.items[field], INT32_MAX, &value) ? (pid_t)value : -1;
}

bool process_start_time(pid_t pid, uint64_t *ticks)
{
    auto_arena struct arena arena = {0};
    struct strings fields = process_read_stat(&arena, arena_format(&arena, "%d", pid));
    if (fields.count <= START_TIME)
        return false;
    /* A zombie with threads is alive: only its first thread has left. */
    if (text_is_one_of(fields.items[STATE], "Z X") && text_is_one_of(fields.items[THREADS], "0 1"))
        return false;
    return number_parse(fields.items[START_TIME], UINT64_MAX, ticks);
}

bool process_is_exiting(pid_t pid)
{
    auto_arena struct arena arena = {0};
    struct strings fields = process_read_stat(&arena, arena_format(&arena, "%d", pid));
    uint64_t flags;
    return fields.count > THREADS && text_is(fields.items[THREADS], "1") &&
           number_parse(fields.items[FLAGS], UINT64_MAX, &flags) && flags & PF_EXITING;
}

pid_t process_pid_of(int pidfd)
{
    auto_arena struct arena arena = {0};
    struct text info;
    struct error ignored;
    if (file_read(&arena, AT_FDCWD, arena_format(&arena, "/proc/self/fdinfo/%d", pidfd), 4096, &info,
                  &ignored) < 0)
        return -1;
    const char *line = strstr(info.bytes, "\nPid:");
    return line ? (pid_t)strtol(line + strlen("\nPid:"), NULL, 10) : -1;
}

int process_open(pid_t pid)
{
    return (int)syscall(SYS_pidfd_open, pid, 0);
}

int process_open_checked(pid_t pid, uint64_t start_time)
{
    /*
     * Open the pidfd before checking the start time. The other way round, the process could exit and its pid
     * be reused between the two.
     */
    uint64_t actual;
    auto_close int pidfd = process_open(pid);
    if (pidfd < 0 && errno != EINVAL && errno != ENOENT)
        return -1;
    if (pidfd >= 0 && process_start_time(pid, &actual) && actual == start_time)
        return fd_take(&pidfd);
    errno = ESRCH;
    return -1;
}

int process_signal(int pidfd, int signal)
{
    return (int)syscall(SYS_pidfd_send_signal, pidfd, signal, NULL, 0);
}

bool process_await_end(int pidfd, int milliseconds)
{
    struct pollfd ended = {.fd = pidfd, .events = POLLIN};
    return TEMP_FAILURE_RETRY(poll(&ended, 1, milliseconds)) == 1;
}

int process_reap(pid_t pid)
{
    int status;
    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return -1;
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}
