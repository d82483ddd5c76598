#include "runtime/lifecycle/job.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "libcontainer/process/pidfd.h"

static struct {
    pid_t pid, group;
    bool has_terminal;
    bool reads_terminal; /* stdin is that terminal */
} job;

void job_begin(void)
{
    job.pid = getpid();
    job.group = getpgrp();
    job.reads_terminal = tcgetpgrp(STDIN_FILENO) >= 0;
    job.has_terminal = job.reads_terminal || tcgetpgrp(STDOUT_FILENO) >= 0 || tcgetpgrp(STDERR_FILENO) >= 0;
    if (job.has_terminal)
        return;
    int terminal = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    job.has_terminal = terminal >= 0;
    if (terminal >= 0)
        close(terminal);
}

bool job_has_terminal(void)
{
    return job.has_terminal;
}

/* A terminal tells only the members of its session which group has it, and the worker is none. */
bool job_is_in_foreground(void)
{
    enum {
        FOREGROUND_GROUP = 8
    };
    pid_t group = job.reads_terminal ? process_stat_pid(job.pid, FOREGROUND_GROUP) : -1;
    return group < 0 || group == job.group;
}

bool job_is_leader(void)
{
    return job.reads_terminal && job.pid == job.group;
}

void job_stop(bool all)
{
    /* Group 0 is one that lies outside our pid namespace, and -1 would mean every process. */
    kill(all && job.group > 1 ? -job.group : job.pid, SIGTSTP);
    if (getpid() == job.pid)
        job_stop_self();
}

/* Not SIGSTOP: the kernel discards SIGTSTP in an orphaned group, which nobody would continue. */
void job_stop_self(void)
{
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    kill(job.pid, SIGTSTP);
    sigprocmask(SIG_UNBLOCK, &stop, NULL);
    sigprocmask(SIG_BLOCK, &stop, NULL);
    kill(job.pid, SIGCONT); /* if we did stop, this merges with the shell's */
}
