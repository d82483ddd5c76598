/*
 * An orphan goes to its nearest ancestor in the container that is a subreaper, or else to pid 1. A pid 1 such
 * as `sleep` never waits, so its zombies would use up the pids limit. Hence an exec is three processes:
 *
 *     engine ─┬─ relay                passes signals on, and exits as the program does
 *             └─ reaper ── program    stays until the program's last descendant has ended
 *
 * One cannot do both jobs, because the engine learns the exit code only when the process that it knows ends.
 * The reaper is the relay's sibling, because as its child it would become a zombie of pid 1 itself.
 */
#include "cmd/init/exec_reaper.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cmd/init/program.h"

/* The relay sends signal numbers, one byte each. The reaper sends whether it could fork, then this. */
struct outcome {
    int exit_code;
    bool has_orphans;
};

struct exec {
    char **command;
    bool has_terminal;
    int signals; /* a signalfd, which gives each process its own signals */
    int line;    /* between relay and reaper */
};

/* Otherwise `pgrep -f` would find the program's arguments in our two processes. */
static char **move_command(char **command)
{
    size_t count = 0;
    while (command[count])
        count++;
    char **moved = calloc(count + 1, sizeof *moved);
    for (size_t i = 0; moved && i < count; i++)
        if (!(moved[i] = strdup(command[i])))
            program_execute(command);
    if (!moved)
        program_execute(command);
    for (size_t i = 0; i < count; i++)
        memset(command[i], 0, strlen(command[i]));
    return moved;
}

/* False if stdin is not our controlling terminal. Letting go of one hangs up its foreground, which is us. */
static bool release_terminal(void)
{
    signal(SIGHUP, SIG_IGN);
    bool had_one = ioctl(STDIN_FILENO, TIOCNOTTY) == 0;
    signal(SIGHUP, SIG_DFL);
    return had_one;
}

/* The program leads a session and controls the terminal, just as it would without us. */
static _Noreturn void become_program(const struct exec *exec)
{
    sigset_t none;
    sigemptyset(&none);
    setsid();
    if (exec->has_terminal)
        ioctl(STDIN_FILENO, TIOCSCTTY, 0);
    sigprocmask(SIG_SETMASK, &none, NULL);
    program_execute(exec->command);
}

/* An engine waits for the end of the program's output, so we must not hold its pipes. They come before ours.
 */
static void close_inherited(int first_own)
{
    for (int fd = 0; fd < first_own; fd++)
        close(fd);
}

/* The next signal that came from outside the container, or 0. One from inside was aimed at us alone. */
static int next_outside_signal(int signals)
{
    struct signalfd_siginfo caught;
    while (read(signals, &caught, sizeof caught) == sizeof caught)
        if (caught.ssi_pid == 0 && caught.ssi_code <= 0)
            return (int)caught.ssi_signo;
    return 0;
}

static int relay(const struct exec *exec, int reaper)
{
    struct pollfd events[] = {{exec->line, POLLIN, 0}, {exec->signals, POLLIN, 0}};
    while (poll(events, 2, -1) >= 0 ? !events[0].revents : errno == EINTR)
        for (unsigned char number; (number = (unsigned char)next_outside_signal(exec->signals));)
            send(exec->line, &number, 1, MSG_NOSIGNAL | MSG_DONTWAIT);

    /* A reaper that left with a signal unread causes one ECONNRESET, and its message follows. */
    struct outcome outcome;
    ssize_t length;
    do
        length = read(exec->line, &outcome, sizeof outcome);
    while (length < 0 && errno == ECONNRESET);
    if (length != sizeof outcome)
        return 128 + SIGKILL; /* nothing else can end the reaper early */
    /* So that the caller can reap both of us at once, and the next step has their pids. */
    if (!outcome.has_orphans)
        poll(&(struct pollfd){reaper, POLLIN, 0}, 1, -1);
    return outcome.exit_code;
}

/*
 * `kill --all` signals the relay, us and the program while all three are frozen. So if we got a signal that
 * the relay passes on, the program has it already. Bit N-1 of `broadcast` stands for signal N.
 */
static void pass_signal_on(struct exec *exec, pid_t program, uint64_t *broadcast)
{
    unsigned char number;
    if (read(exec->line, &number, 1) != 1 || number == 0 || number > 64) {
        kill(program, SIGKILL); /* that is what ended the relay */
        close(exec->line);
        exec->line = -1;
        return;
    }
    uint64_t bit = UINT64_C(1) << (number - 1);
    if (!(*broadcast & bit))
        kill(program, number);
    *broadcast &= ~bit;
}

static struct outcome await_program(struct exec *exec, pid_t program)
{
    for (uint64_t broadcast = 0;;) {
        struct pollfd events[] = {{exec->line, POLLIN, 0}, {exec->signals, POLLIN, 0}};
        poll(events, 2, -1);
        for (int number; (number = next_outside_signal(exec->signals));)
            broadcast |= UINT64_C(1) << (number - 1);
        if (events[0].revents)
            pass_signal_on(exec, program, &broadcast);

        int status, exit_code = -1;
        pid_t ended;
        while ((ended = waitpid(-1, &status, WNOHANG)) > 0)
            exit_code = ended == program ? program_exit_code(status) : exit_code;
        if (exit_code >= 0)
            return (struct outcome){exit_code, .has_orphans = ended == 0};
    }
}

static _Noreturn void reap(struct exec *exec)
{
    prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0);
    pid_t program = fork();
    if (program == 0)
        become_program(exec);
    bool has_forked = program > 0;
    send(exec->line, &has_forked, sizeof has_forked, MSG_NOSIGNAL);
    if (!has_forked)
        _exit(0);
    close_inherited(exec->signals);

    struct outcome outcome = await_program(exec, program);
    send(exec->line, &outcome, sizeof outcome, MSG_NOSIGNAL);
    while (wait(NULL) > 0)
        continue;
    _exit(0);
}

/*
 * Whatever fails here, as it does close to the pids limit or under a filter that forbids forks, the program
 * still runs: in our place, and with no reaper.
 */
int exec_reaper_run(char **command)
{
    static struct exec exec; /* ends with the process */
    exec = (struct exec){move_command(command), release_terminal(), -1, -1};
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);

    int ends[2], reaper = -1;
    exec.signals = signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK);
    if (exec.signals < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        become_program(&exec);
    long pid = syscall(SYS_clone, CLONE_PARENT | CLONE_PIDFD | SIGCHLD, NULL, &reaper, NULL, NULL);
    exec.line = ends[pid == 0];
    close(ends[pid != 0]);
    if (pid == 0)
        reap(&exec);

    bool has_forked;
    if (pid < 0 || (read(exec.line, &has_forked, sizeof has_forked) == sizeof has_forked && !has_forked))
        become_program(&exec);
    close_inherited(exec.signals);
    return relay(&exec, reaper);
}
