#include "cmd/init/program.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

void program_execute(char **command)
{
    execv(command[0], command + 1);
    int code = errno;
    /* In the lower case that engines match on. */
    const char *reason = strerror(code);
    fprintf(stderr, "exec %s: %c%s\n", command[0], tolower((unsigned char)*reason), reason + 1);
    _exit(code == ENOENT ? 127 : 126);
}
