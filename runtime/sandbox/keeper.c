#include "runtime/sandbox/keeper.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "libcontainer/process/pidfd.h"
#include "runtime/lifecycle/foreground.h"
#include "runtime/sandbox/sandbox.h"
#include "specs/base/clock.h"
#include "specs/base/fd.h"

#define ABANDONED SIGRTMAX

static volatile sig_atomic_t watched = -1;
static volatile uint64_t ended; /* read only while the handler that sets it is blocked */

static void kill_watched(int number)
{
    (void)number;
    int saved = errno;
    ignore_result(process_signal(watched, SIGKILL)); /* it may have ended */
    errno = saved;
}

/* In a handler, because the keeper may be waiting for a slow reader of the output. */
static void note_end(int number)
{
    (void)number;
    int saved = errno;
    if (!ended && process_await_end(watched, 0))
        ended = clock_now();
    errno = saved;
}

static void mask_signal(int how, int number)
{
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, number);
    sigprocmask(how, &one, NULL);
}

static _Noreturn void stand_in(pid_t keeper, int keeper_fd, int signals)
{
    /* By pidfd, because a parent-death signal would come when the caller's thread ends. */
    struct pollfd events[] = {
        {keeper_fd, POLLIN, 0}, {signals, POLLIN, 0}, {process_open(getppid()), POLLIN, 0}};
    while (TEMP_FAILURE_RETRY(poll(events, array_length(events), -1)) > 0 && !events[0].revents) {
        struct signalfd_siginfo caught;
        if (events[2].revents)
            _exit(SANDBOX_FAILED);
        while (read(signals, &caught, sizeof caught) == sizeof caught)
            kill(keeper, (int)caught.ssi_signo);
    }
    _exit(process_reap(keeper));
}

int keeper_begin(int *signals, struct error *err)
{
    if (foreground_begin(signals, err) < 0)
        return -1;
    pid_t first = getpid(), keeper = fork();
    if (keeper < 0)
        return error_errno(err, "fork");
    if (keeper > 0) {
        int keeper_fd = process_open(keeper);
        if (keeper_fd < 0)
            return error_errno(err, "watch process %d", keeper);
        stand_in(keeper, keeper_fd, *signals);
    }

    sigset_t others;
    sigfillset(&others);
    sigdelset(&others, ABANDONED);
    if (setsid() < 0 || signalfd(*signals, &others, 0) < 0 || prctl(PR_SET_PDEATHSIG, ABANDONED) < 0)
        return error_errno(err, "watch the caller");
    return getppid() == first ? 0 : error_set(err, "the caller is gone");
}

void keeper_watch(int pidfd)
{
    watched = pidfd;
    sigaction(ABANDONED, &(struct sigaction){.sa_handler = kill_watched, .sa_flags = SA_RESTART}, NULL);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = note_end, .sa_flags = SA_RESTART}, NULL);
    mask_signal(SIG_UNBLOCK, ABANDONED);
    mask_signal(SIG_UNBLOCK, SIGCHLD);
}

uint64_t keeper_time_of_end(void)
{
    mask_signal(SIG_BLOCK, SIGCHLD);
    return ended ? ended : clock_now();
}
