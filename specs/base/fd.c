#include "specs/base/fd.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

void fd_close(int *fd)
{
    int saved_errno = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved_errno;
}

void fd_close_listing(DIR **listing)
{
    int saved_errno = errno;
    if (*listing)
        closedir(*listing);
    *listing = NULL;
    errno = saved_errno;
}

int fd_ensure_stdio(struct error *err)
{
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return error_errno(err, "open /dev/null as descriptor %d", fd);
    return 0;
}

int fd_check_openat2(struct error *err)
{
    /* The kernel itself answers these arguments with EINVAL. */
    if (syscall(SYS_openat2, -1, NULL, NULL, 0) < 0 && errno == EINVAL)
        return 0;
    return error_set(
        err,
        "the system call openat2 fails with %s, and without it no path in a container can be resolved safely; "
        "allow it in the seccomp filter that agentrt runs under, on Linux 5.15 or later",
        strerrorname_np(errno));
}

int fd_close_from(int first, const int *keep, size_t keep_count, struct error *err)
{
    for (;;) {
        int next_kept = INT_MAX;
        for (size_t i = 0; i < keep_count; i++)
            if (keep[i] >= first && keep[i] < next_kept)
                next_kept = keep[i];
        if (next_kept > first && syscall(SYS_close_range, first, next_kept - 1, 0) < 0)
            return error_errno(err, "close_range");
        if (next_kept == INT_MAX)
            return 0;
        first = next_kept + 1;
    }
}

const char *fd_read_link(struct arena *arena, int folder, const char *name)
{
    char target[PATH_MAX];
    ssize_t length = readlinkat(folder, name, target, sizeof target);
    return length <= 0 || length == sizeof target ? NULL : arena_copy(arena, target, (size_t)length);
}

const char *fd_path(struct arena *arena, int fd)
{
    return fd_read_link(arena, AT_FDCWD, arena_format(arena, "/proc/self/fd/%d", fd));
}

int fd_write_all(int fd, const void *bytes, size_t length)
{
    for (const char *next = bytes; length;) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, next, length));
        if (written < 0)
            return -1;
        next += written;
        length -= (size_t)written;
    }
    return 0;
}

int fd_copy(int from, int to)
{
    ssize_t copied = 1;
    while (copied > 0)
        copied = sendfile(to, from, NULL, INT_MAX);
    return (int)copied;
}

static int copy_range(int from, int to, off_t at, off_t end)
{
    while (at < end) {
        ssize_t copied = sendfile(to, from, &at, (size_t)(end - at));
        if (copied == 0)
            errno = ENODATA;
        if (copied <= 0)
            return -1;
    }
    return 0;
}

int fd_copy_sparse(int from, int to)
{
    struct stat status;
    if (fstat(from, &status) < 0)
        return -1;
    if (status.st_blocks * S_BLKSIZE >= status.st_size)
        return copy_range(from, to, 0, status.st_size);

    /* A huge sparse file costs a workload nothing, and a plain copy of it could fill the disk. */
    for (off_t at = 0, end; (at = lseek(from, at, SEEK_DATA)) >= 0; at = end)
        if ((end = lseek(from, at, SEEK_HOLE)) < 0 || lseek(to, at, SEEK_SET) < 0 ||
            copy_range(from, to, at, end) < 0)
            return -1;
    return errno == ENXIO ? ftruncate(to, status.st_size) : -1;
}

int fd_open(int folder, const char *path, int flags, uint64_t resolve)
{
    struct open_how how = {.flags = (unsigned)flags | O_CLOEXEC, .resolve = resolve};
    /* A walk through ".." gives EAGAIN when anything on the host was renamed or mounted meanwhile. */
    for (int tries = 0;; tries++) {
        int fd = (int)syscall(SYS_openat2, folder, path, &how, sizeof how);
        if (fd >= 0 || (errno != EAGAIN && errno != EINTR) || tries == 128)
            return fd;
    }
}

DIR *fd_list(int folder, const char *path)
{
    auto_close int fd = openat(folder, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (listing)
        fd_take(&fd);
    return listing;
}

struct dirent *fd_list_next(DIR *listing)
{
    struct dirent *entry;
    do
        entry = readdir(listing);
    while (entry && (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0));
    return entry;
}

union rights {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
};

int fd_send(int socket, const void *bytes, size_t length, int fd)
{
    union rights rights = {.space = {0}};
    struct iovec data = {(void *)bytes, length};
    struct msghdr message = {.msg_iov = &data, .msg_iovlen = 1};
    if (fd >= 0) {
        rights.header.cmsg_len = CMSG_LEN(sizeof fd);
        rights.header.cmsg_level = SOL_SOCKET;
        rights.header.cmsg_type = SCM_RIGHTS;
        memcpy(rights.space + CMSG_LEN(0), &fd, sizeof fd);
        message.msg_control = &rights;
        message.msg_controllen = sizeof rights;
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL)) < 0 ? -1 : 0;
}

ssize_t fd_receive(int socket, void *bytes, size_t capacity, int *fd)
{
    union rights rights = {.space = {0}};
    struct iovec data = {bytes, capacity};
    struct msghdr message = {
        .msg_iov = &data, .msg_iovlen = 1, .msg_control = &rights, .msg_controllen = CMSG_LEN(sizeof *fd)};
    ssize_t length = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));
    *fd = -1;
    if (length >= 0 && rights.header.cmsg_type == SCM_RIGHTS &&
        rights.header.cmsg_len == CMSG_LEN(sizeof *fd))
        memcpy(fd, rights.space + CMSG_LEN(0), sizeof *fd);
    return length;
}

int fd_connect(const char *path, int type, struct error *err)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    auto_close int file = open(path, O_PATH | O_CLOEXEC);
    auto_close int connection = file < 0 ? -1 : socket(AF_UNIX, type | SOCK_CLOEXEC, 0);
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d", file);
    if (connection < 0 || connect(connection, (struct sockaddr *)&address, sizeof address) < 0)
        return error_errno(err, "connect to %s", path);
    return fd_take(&connection);
}
