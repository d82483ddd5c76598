#include "runtime/lifecycle/foreground.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#include "libcontainer/process/pidfd.h"
#include "specs/base/clock.h"
#include "specs/base/fd.h"

/* Between the caller's stdio and the master of the process's terminal. */
struct relay {
    int master;
    char typed[4096]; /* read, but not yet taken by the terminal */
    size_t typed_length;
    bool input_ended, output_ended;
};

int foreground_begin(int *signals, struct error *err)
{
    sigset_t all;
    sigfillset(&all);
    *signals = sigprocmask(SIG_BLOCK, &all, NULL) < 0 ? -1 : signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK);
    return *signals < 0 ? error_errno(err, "catch signals") : 0;
}

static void copy_size(int master)
{
    struct winsize size;
    if (ioctl(STDIN_FILENO, TIOCGWINSZ, &size) == 0 || ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0)
        ioctl(master, TIOCSWINSZ, &size);
}

/* False if they come through a pipe, and its writer has gone. */
static bool forward_signals(const struct launch *launch, int signals)
{
    struct signalfd_siginfo caught;
    ssize_t length;
    while ((length = read(signals, &caught, sizeof caught)) == sizeof caught) {
        int number = (int)caught.ssi_signo;
        if (number == SIGWINCH && launch->terminal >= 0)
            copy_size(launch->terminal);
        else if (number != SIGCHLD && number != SIGPIPE) /* those two are about us */
            ignore_result(process_signal(launch->pidfd, number));
    }
    return length != 0;
}

/* False once there is nothing more to read for now. */
static bool relay_output(struct relay *relay)
{
    char shown[16384];
    ssize_t length = read(relay->master, shown, sizeof shown);
    if (length > 0)
        ignore_result(fd_write_all(STDOUT_FILENO, shown, (size_t)length)); /* the process must not block */
    else if (length == 0 || errno != EAGAIN)
        relay->output_ended = true;
    return length > 0;
}

static void relay_input(struct relay *relay, bool readable)
{
    ssize_t length;
    if (readable) {
        length = read(STDIN_FILENO, relay->typed, sizeof relay->typed);
        relay->input_ended = length == 0 || (length < 0 && errno != EAGAIN);
        relay->typed_length = length > 0 ? (size_t)length : 0;
    }
    if (relay->typed_length && (length = write(relay->master, relay->typed, relay->typed_length)) > 0) {
        relay->typed_length -= (size_t)length;
        memmove(relay->typed, relay->typed + length, relay->typed_length);
    }
}

static void attend(const struct launch *launch, int signals, uint64_t deadline)
{
    enum {
        PROCESS,
        SIGNALS,
        MASTER,
        INPUT
    };
    struct relay relay = {.master = launch->terminal, .output_ended = launch->terminal < 0};
    for (;;) {
        bool wants_input = !relay.output_ended && !relay.input_ended && !relay.typed_length;
        struct pollfd events[] = {
            [PROCESS] = {launch->pidfd, POLLIN, 0},
            [SIGNALS] = {signals, POLLIN, 0},
            [MASTER] = {relay.output_ended ? -1 : relay.master,
                        relay.typed_length ? POLLIN | POLLOUT : POLLIN, 0},
            [INPUT] = {wants_input ? STDIN_FILENO : -1, POLLIN, 0},
        };
        if (TEMP_FAILURE_RETRY(poll(events, array_length(events), clock_wait_until(deadline))) < 0 ||
            events[PROCESS].revents)
            break;
        if (clock_wait_until(deadline) == 0 ||
            (events[SIGNALS].revents && !forward_signals(launch, signals))) {
            ignore_result(process_signal(launch->pidfd, SIGKILL)); /* it may have ended */
            break;
        }
        if (events[MASTER].revents)
            relay_output(&relay);
        relay_input(&relay, events[INPUT].revents);
    }
    /* Bounded, because another process in the container may go on writing. */
    for (int rounds = 0; rounds < 64 && !relay.output_ended && relay_output(&relay); rounds++)
        continue;
}

void foreground_prepare_terminal(const struct launch *launch)
{
    struct termios modes;
    if (launch->terminal < 0)
        return;
    if (!launch->process->console_size.height)
        copy_size(launch->terminal);
    /* Output that is captured in a file or pipe should have plain newlines. */
    if (!isatty(STDOUT_FILENO) && tcgetattr(launch->terminal, &modes) == 0) {
        modes.c_oflag &= ~(tcflag_t)ONLCR;
        tcsetattr(launch->terminal, TCSANOW, &modes);
    }
}

int foreground_wait(const struct launch *launch, int signals, uint64_t deadline)
{
    /* The container's terminal does the line editing, and turns Ctrl-C into a signal. */
    struct termios saved, raw;
    bool is_raw = launch->terminal >= 0 && tcgetattr(STDIN_FILENO, &saved) == 0;
    if (is_raw) {
        raw = saved;
        cfmakeraw(&raw);
        /* Those plain newlines may still reach this terminal, through a program such as tee. */
        if (!isatty(STDOUT_FILENO))
            raw.c_oflag = saved.c_oflag;
        tcsetattr(STDIN_FILENO, TCSANOW, &raw);
    }
    if (launch->terminal >= 0)
        fcntl(launch->terminal, F_SETFL, O_NONBLOCK);
    attend(launch, signals, deadline);
    if (is_raw)
        tcsetattr(STDIN_FILENO, TCSADRAIN, &saved);
    int exit_code = process_reap(launch->pid);
    /* An exec's reaper is our child too, and has ended by now unless it has orphans to wait for. */
    if (launch->init_pid)
        waitpid(-1, NULL, WNOHANG);
    return exit_code;
}
