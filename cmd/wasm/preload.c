/*
 * Loaded into wasmer, which opens every file for writing too, whatever the module asked for. Without this, a
 * module could read neither its image nor a read-only bind. The kernel still refuses a write.
 */
#undef _FORTIFY_SOURCE /* which would define open64 itself */
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>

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
    return fd;
}
