/* Descriptors. -1 is "none". Every descriptor in this tree is opened close-on-exec. */
#pragma once

#include <dirent.h>
#include <sys/types.h>

#include "specs/base/arena.h"
#include "specs/base/error.h"

#define auto_close __attribute__((cleanup(fd_close)))
#define auto_closedir __attribute__((cleanup(fd_close_listing)))

/* Both keep errno. */
void fd_close(int *fd);
void fd_close_listing(DIR **listing);

/* Moves a descriptor out of an auto_close variable. */
static inline int fd_take(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

/* Opens /dev/null on whichever of 0, 1 and 2 is closed, so that no file of ours lands there. */
must_check int fd_ensure_stdio(struct error *err);
/* Fails, with the cause, if fd_open cannot work here at all. */
must_check int fd_check_openat2(struct error *err);
/* Closes every descriptor from `first` up, but for those in `keep`, where -1 is skipped. */
must_check int fd_close_from(int first, const int *keep, size_t keep_count, struct error *err);

/* The target of a symlink, as readlinkat finds it. NULL on failure, or if it is too long for a path. */
const char *fd_read_link(struct arena *arena, int folder, const char *name);
/* Where the kernel says that a descriptor points, by the host's /proc. NULL on failure. */
const char *fd_path(struct arena *arena, int fd);

/* These stand in for system calls: they fail with -1 or NULL and errno, and retry after a signal. */
must_check int fd_write_all(int fd, const void *bytes, size_t length);
/* Copies all that is left of `from`. */
must_check int fd_copy(int from, int to);
/* Copies a whole regular file to an empty one, and keeps its holes. One that shrinks meanwhile gives ENODATA.
 */
must_check int fd_copy_sparse(int from, int to);
/* openat2, close-on-exec. `resolve` holds RESOLVE_* flags. */
must_check int fd_open(int folder, const char *path, int flags, uint64_t resolve);
/* Lists a directory without following a symlink in the last component. */
DIR *fd_list(int folder, const char *path);
/* The next entry but for "." and "..". */
struct dirent *fd_list_next(DIR *listing);

/* One message on a Unix socket, with at most one descriptor (-1 for none). */
must_check int fd_send(int socket, const void *bytes, size_t length, int fd);
must_check ssize_t fd_receive(int socket, void *bytes, size_t capacity, int *fd);
/* Connects to a Unix stream socket, whose path may be longer than sockaddr_un holds. */
must_check int fd_connect(const char *path, int type, struct error *err);
