/* What the two jobs of agentrt-init share. `command` is the program's path, and then all of its arguments. */
#pragma once

#include <sys/wait.h>

_Noreturn void program_execute(char **command);

/* As a shell reports it. */
static inline int program_exit_code(int status)
{
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}
