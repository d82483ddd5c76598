/*
 * The pid 1 of profiles that have one: agentrt-init PROGRAM ARGV0 [ARGUMENT...]
 * It reaps orphans, passes signals on, and ends as the program does. It is static, because it runs in any
 * image.
 */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static _Noreturn void become_program(char **argv, const sigset_t *mask)
{
    /* In the foreground and in a group of its own, Ctrl-C reaches it once, not also through us. */
    if (tcgetpgrp(STDIN_FILENO) == getpgrp() && setpgid(0, 0) == 0)
        tcsetpgrp(STDIN_FILENO, getpgrp());
    sigprocmask(SIG_SETMASK, mask, NULL);
    execv(argv[1], argv + 2);
    int code = errno;
    fprintf(stderr, "exec %s: %s\n", argv[1], strerror(code));
    _exit(code == ENOENT ? 127 : 126);
}

int main(int argc, char **argv)
{
    sigset_t all, original;
    if (argc < 3) {
        fputs("usage: agentrt-init PROGRAM ARGV0 [ARGUMENT...]\n", stderr);
        return 2;
    }
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &original);
    pid_t program = fork();
    if (program < 0) {
        perror("agentrt-init: fork");
        return 126;
    }
    if (program == 0)
        become_program(argv, &original);

    for (;;) {
        int status, number = sigwaitinfo(&all, NULL);
        if (number > 0 && number != SIGCHLD)
            kill(program, number);
        for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) > 0;)
            if (ended == program)
                return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    }
}
