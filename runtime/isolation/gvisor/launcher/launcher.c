/* Runs runsc, and stands in for the process inside: it takes that one's signals, and ends as that does. */
#include "runtime/isolation/gvisor/launcher/launcher.h"

#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "libcontainer/process/pidfd.h"
#include "libcontainer/security/seccomp.h"
#include "runtime/checkpoint/checkpoint.h"
#include "runtime/isolation/gvisor/protocol.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/number.h"

#define SANDBOX_PID LAUNCHER_BUNDLE "/sandbox.pid"
#define PANIC_LOG LAUNCHER_BUNDLE "/panic"
#define READY LAUNCHER_BUNDLE "/ready"
#define RUNSC_FAILED 125
#define PATIENCE_MICROSECONDS 2000

/* No filter sees the mode that openat2 is given, so with it runsc could make a setuid file on the host. */
static int deny_openat2(struct arena *arena, struct error *err)
{
    struct oci_seccomp profile = {.default_action = "SCMP_ACT_ALLOW"};
    *list_add(arena, &profile.syscalls) = (struct oci_seccomp_rule){
        strings_split(arena, "openat2", ' '), "SCMP_ACT_ERRNO", .errno_ret = {true, ENOSYS}};
    return getenv(GVISOR_NO_OPENAT2) ? seccomp_load_profile(arena, &profile, err) : 0;
}

/*
 * `words` must hold nothing that the workload chose. runsc gets its own session, so that the terminal's
 * signals do not reach it.
 */
static pid_t spawn_runsc(const struct launcher *launcher, const char *words, bool is_quiet)
{
    struct arena *arena = launcher->arena;
    struct strings args = strings_split(
        arena,
        arena_format(arena, "runsc --root=/tmp/runsc --ignore-cgroups --overlay2=none --network=%s %s",
                     launcher->network, words),
        ' ');
    pid_t pid = fork();
    if (pid != 0)
        return pid;
    sigset_t none;
    sigemptyset(&none);
    setsid();
    sigprocmask(SIG_SETMASK, &none, NULL);
    for (int fd = 0, null = open("/dev/null", O_RDWR | O_CLOEXEC); is_quiet && fd <= STDERR_FILENO; fd++)
        dup2(null, fd);
    struct error err;
    if (deny_openat2(arena, &err) < 0) {
        fprintf(stderr, "agentrt: the tier gvisor: %s\n", err.message);
        _exit(RUNSC_FAILED);
    }
    execve(launcher->runsc, strings_vector(arena, &args), (char *[]){NULL});
    perror(launcher->runsc);
    _exit(RUNSC_FAILED);
}

static bool run_runsc(const struct launcher *launcher, const char *words, bool is_quiet)
{
    pid_t pid = spawn_runsc(launcher, words, is_quiet);
    return pid > 0 && process_reap(pid) == 0;
}

static pid_t read_pid(struct arena *arena, const char *path)
{
    const char *content = file_read_or_null(arena, path, 32);
    uint64_t pid;
    return content && number_parse(content, INT32_MAX, &pid) ? (pid_t)pid : 0;
}

static bool signal_inside(struct launcher launcher, pid_t inner, int number)
{
    auto_arena struct arena arena = {0};
    launcher.arena = &arena;
    return run_runsc(&launcher, arena_format(&arena, "kill --pid=%d %s %d", inner, launcher.sandbox, number),
                     true);
}

/*
 * Forwards signals until `outer` ends. That is the runsc process which mirrors `inner`, a pid under gVisor. A
 * signal sent to `outer` goes to the terminal's foreground process.
 */
static int relay(const struct launcher *launcher, pid_t outer, pid_t inner)
{
    sigset_t all;
    sigfillset(&all);
    for (;;) {
        int status;
        for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) > 0;)
            if (ended == outer)
                return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
        siginfo_t signal;
        if (sigwaitinfo(&all, &signal) < 0 || signal.si_signo == SIGCHLD)
            continue;
        /*
         * Use `runsc kill` unless the terminal sent the signal, or the limit on pids leaves no room to run
         * it.
         */
        if (signal.si_code == SI_KERNEL || !signal_inside(*launcher, inner, signal.si_signo))
            kill(outer, signal.si_signo);
    }
}

/* This needs no timeout. If the sandbox does not start, our pid 1 ends, and takes this process with it. */
static void await_sandbox(void)
{
    while (access(READY, F_OK) < 0)
        usleep(PATIENCE_MICROSECONDS);
}

static int lock_when_ready(void)
{
    await_sandbox();
    auto_close int ready = open(READY, O_RDONLY | O_CLOEXEC);
    return ready < 0 || flock(ready, LOCK_EX) < 0 ? -1 : fd_take(&ready);
}

/* Looks for a panic of gVisor's kernel, whose exit code would otherwise pass for the workload's. */
static int check_for_panic(struct arena *arena, struct error *err)
{
    char start[256] = "";
    auto_close int log = open(PANIC_LOG, O_RDONLY | O_CLOEXEC);
    if (log < 0 || read(log, start, sizeof start - 1) <= 0)
        return 0;
    return error_set(err, "its kernel failed, as it does at the limit on pids: %s",
                     text_printable(arena, arena_copy(arena, start, strcspn(start, "\n"))));
}

static int run_init(struct launcher *launcher, struct error *err)
{
    auto_close int log_reader = launcher_prepare(launcher, err) < 0 ? -1 : kernel_log_start(launcher, err);
    if (log_reader < 0)
        return -1;
    const char *words = arena_format(
        launcher->arena,
        "%s --file-access=%s --panic-log=" PANIC_LOG " %s --detach --bundle=" LAUNCHER_BUNDLE
        " --pid-file=" SANDBOX_PID " %s",
        kernel_log_flags(launcher), getenv(GVISOR_ROOT_ACCESS),
        text_is(launcher->verb, "restore") ? "restore --image-path=/" TIER_STATE : "run", launcher->sandbox);
    pid_t sandbox = run_runsc(launcher, words, false) ? read_pid(launcher->arena, SANDBOX_PID) : 0;
    if (!sandbox)
        return error_set(
            err, "runsc did not start the sandbox; if it says nothing above, the limits may be too low");
    if (launcher_release_cpus(launcher, err) < 0)
        return -1;
    /*
     * Be the one that is killed at the memory limit. If Linux killed one of gVisor's stub processes instead,
     * the others might wait for ever.
     */
    if (file_write(AT_FDCWD, "/proc/self/oom_score_adj", "1000", err) < 0)
        return -1;
    if (mkdir(READY, 0700) < 0)
        return error_errno(err, "make " READY);
    int code = relay(launcher, sandbox, 1);
    /* A checkpoint ends the sandbox. Wait for its lock, because our end as pid 1 would kill it half way. */
    auto_close int ready = lock_when_ready();
    kernel_log_drain(log_reader);
    return check_for_panic(launcher->arena, err) < 0 ? -1 : code;
}

static int run_checkpoint(struct launcher *launcher, struct error *err)
{
    /* The lock is held until this process ends, and keeps pid 1 from ending before us. */
    if (lock_when_ready() < 0)
        return error_errno(err, "lock " READY);
    const char *unsaved = file_read_or_null(launcher->arena, LAUNCHER_UNSAVED, PATH_MAX);
    if (unsaved)
        return error_set(err,
                         "%s began with files in it, so it is outside gVisor and cannot be saved; "
                         "use an image in which it is empty, or bind a folder there",
                         text_printable(launcher->arena, unsaved));
    const char *words =
        arena_format(launcher->arena, "checkpoint --image-path=/proc/self/fd/1 %s", launcher->sandbox);
    return run_runsc(launcher, words, false) ? 0 : error_set(err, "runsc did not save the sandbox");
}

/* Joins the parts of the exec's process from our environment, in a file that runsc inherits. */
static int collect_process(struct arena *arena, struct error *err)
{
    auto_close int fd = memfd_create("process", 0);
    const char *part;
    for (size_t i = 0; (part = getenv(arena_format(arena, GVISOR_PROCESS_PART "%zu", i))); i++)
        if (fd < 0 || fd_write_all(fd, part, strlen(part)) < 0)
            return error_errno(err, "write the process");
    return fd_take(&fd);
}

/* We cannot forward SIGKILL. So start a child that kills `inner` if we die, and return its pid. */
static pid_t post_sentinel(const struct launcher *launcher, pid_t inner)
{
    int ends[2];
    char byte;
    pid_t pid = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
    if (pid != 0)
        return pid;
    close(ends[1]);
    _exit(read(ends[0], &byte, 1) == 0 && !signal_inside(*launcher, inner, SIGKILL));
}

static int run_exec(struct launcher *launcher, struct error *err)
{
    struct arena *arena = launcher->arena;
    await_sandbox();
    auto_close int process = collect_process(arena, err);
    if (process < 0)
        return -1;
    auto_close int report = memfd_create("pid", 0);
    const char *report_path = arena_format(arena, "/proc/self/fd/%d", report);
    pid_t inner = 0,
          outer = spawn_runsc(launcher,
                              arena_format(arena, "exec --process=/proc/self/fd/%d --internal-pid-file=%s %s",
                                           process, report_path, launcher->sandbox),
                              false);
    auto_close int pidfd = outer < 0 ? -1 : process_open(outer);
    if (pidfd < 0)
        return error_errno(err, "start runsc");
    while (!(inner = read_pid(arena, report_path)))
        if (process_await_end(pidfd, PATIENCE_MICROSECONDS / 1000))
            return process_reap(outer);
    pid_t sentinel = post_sentinel(launcher, inner);
    int code = relay(launcher, outer, inner);
    if (sentinel > 0 && kill(sentinel, SIGKILL) == 0)
        process_reap(sentinel);
    return code;
}

/*
 * gVisor writes to a file at an offset of its own, which starts at 0 for each stream. Unless they append, the
 * streams overwrite each other, and what the caller wrote before.
 */
static int append_to_files(struct error *err)
{
    struct stat status;
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
            fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_APPEND) < 0)
            return error_errno(err, "append to the output file");
    return 0;
}

int launcher_main(int argc, char **argv)
{
    auto_arena struct arena arena = {0};
    struct error err = {.message = "only agentrt runs this program"};
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    int code = -1;
    if (argc == 5 && getenv(GVISOR_ROOT_ACCESS) && append_to_files(&err) == 0) {
        struct launcher launcher = {&arena, argv[1], argv[2], argv[3], .network = argv[4]};
        code = text_is(launcher.verb, "exec")         ? run_exec(&launcher, &err)
               : text_is(launcher.verb, "checkpoint") ? run_checkpoint(&launcher, &err)
                                                      : run_init(&launcher, &err);
    }
    if (code < 0)
        fprintf(stderr, "agentrt: the tier gvisor: %s\n", err.message);
    return code < 0 ? RUNSC_FAILED : code;
}
