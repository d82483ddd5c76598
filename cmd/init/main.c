/*
 * Reaps orphans in a container. It is static, because it runs in any image.
 *
 *     agentrt-init PROGRAM ARGV0 [ARGUMENT...]
 *
 * As the pid 1 of a profile with `init`, it also passes signals on, and ends as the program does. As any
 * other process it serves one `exec`: see exec_reaper.c.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cmd/init/exec_reaper.h"
#include "cmd/init/program.h"

/* The runtime addressed the sockets of socket activation to pid 1, and the program checks that they are its
 * own. */
static void readdress_sockets(void)
{
    char pid[16];
    const char *addressee = getenv("LISTEN_PID");
    snprintf(pid, sizeof pid, "%d", getpid());
    if (addressee && strcmp(addressee, "1") == 0)
        setenv("LISTEN_PID", pid, 1);
}

static _Noreturn void become_program(char **command, const sigset_t *mask)
{
    /* In the foreground and in a group of its own, Ctrl-C reaches it once, not also through us. */
    if (tcgetpgrp(STDIN_FILENO) == getpgrp() && setpgid(0, 0) == 0)
        tcsetpgrp(STDIN_FILENO, getpgrp());
    readdress_sockets();
    sigprocmask(SIG_SETMASK, mask, NULL);
    program_execute(command);
}

static int run_as_first_process(char **command)
{
    sigset_t all, original;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &original);
    pid_t program = fork();
    if (program < 0) {
        perror("agentrt-init: fork");
        return 126;
    }
    if (program == 0)
        become_program(command, &original);

    for (;;) {
        int status, number = sigwaitinfo(&all, NULL);
        if (number > 0 && number != SIGCHLD)
            kill(program, number);
        for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) > 0;)
            if (ended == program)
                return program_exit_code(status);
    }
}

int main(int argc, char **argv)
{
    if (argc < 3) {
        fputs("usage: agentrt-init PROGRAM ARGV0 [ARGUMENT...]\n", stderr);
        return 2;
    }
    return getpid() == 1 ? run_as_first_process(argv + 1) : exec_reaper_run(argv + 1);
}
