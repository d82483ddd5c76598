/*
 * Loaded into wasmer, to mend how it opens a module's files.
 *
 * It opens every file for writing too, whatever the module asked for. So a module could read neither its
 * image nor a read-only bind. The kernel still refuses a write.
 *
 * It checks each folder once and then goes by its path. So a link that later took the folder's place would
 * lead the module to wasmer's own files.
 */
#undef _FORTIFY_SOURCE /* which would define open64 itself */
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "libcontainer/launch/launch.h"

static bool begins(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static bool is_granted(int fd)
{
    char link[32], start[32] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    return readlink(link, start, sizeof start - 1) > 0 && begins(start, WORKLOAD_ROOT "/") &&
           !begins(start, WORKLOAD_ROOT "/proc/") && !begins(start, WORKLOAD_ROOT "/sys/") &&
           !begins(start, WORKLOAD_ROOT "/dev/");
}

int open64(const char *path, int flags, ...) /* NOLINT(readability-inconsistent-declaration-parameter-name) */
{
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(arguments, mode_t) : 0;
    va_end(arguments);
    int fd = openat64(AT_FDCWD, path, flags, mode);
    if (fd < 0 && (errno == EACCES || errno == EROFS) &&
        (flags & (O_ACCMODE | O_CREAT | O_TRUNC | O_APPEND | O_TMPFILE)) == O_RDWR)
        fd = openat64(AT_FDCWD, path, (flags & ~O_ACCMODE) | O_RDONLY);
    if (fd < 0 || !begins(path, WORKLOAD_ROOT "/") || is_granted(fd))
        return fd;
    close(fd);
    errno = EACCES;
    return -1;
}
