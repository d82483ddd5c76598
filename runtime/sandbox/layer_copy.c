#include "runtime/sandbox/layer_copy.h"

#include <inttypes.h>
#include <linux/fs.h>
#include <linux/limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "libcontainer/disk/walk.h"
#include "libcontainer/ns/user.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"

/* Beside the copy while it is made. It has a link to each file with several names, under its original's
 * inode. */
#define LINKED_FILES ".linked"

struct copy {
    const char *top; /* for errors */
    int linked;
    int depth;
};

void layer_copy_prepare(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    if (geteuid() != 0)
        user_namespace_enter_own();
}

/*
 * Where the file system can, the two files share their blocks. In a session that cannot be paused, a file may
 * shrink while we copy it.
 */
static int copy_content(int from, int to, off_t size)
{
    return !size || ioctl(to, FICLONE, from) == 0 || fd_copy_sparse(from, to) == 0 || errno == ENODATA ? 0
                                                                                                       : -1;
}

/* Most may be lost, but not an overlay's own attributes, which say what is hidden and what was renamed. */
static int copy_attributes(int from, int to)
{
    static char names[XATTR_LIST_MAX], value[XATTR_SIZE_MAX];
    ssize_t length = flistxattr(from, names, sizeof names);
    if (length < 0)
        return errno == ENOTSUP ? 0 : -1;
    for (const char *name = names; name < names + length; name += strlen(name) + 1) {
        ssize_t size = fgetxattr(from, name, value, sizeof value);
        if ((size < 0 || fsetxattr(to, name, value, (size_t)size, 0) < 0) &&
            (strstr(name, ".overlay.") || errno == ENOSPC || errno == EDQUOT))
            return -1;
    }
    return 0;
}

/* A change of owner clears setuid bits and file capabilities, so it comes first. `from` and `made` may be -1.
 */
static int copy_status(const struct stat *status, int from, int made, int to, const char *name)
{
    const struct timespec times[] = {status->st_atim, status->st_mtim};
    if ((geteuid() == 0 && fchownat(to, name, status->st_uid, status->st_gid, AT_SYMLINK_NOFOLLOW) < 0) ||
        (made >= 0 && copy_attributes(from, made) < 0) ||
        (!S_ISLNK(status->st_mode) && fchmodat(to, name, status->st_mode & 07777, 0) < 0))
        return -1;
    return utimensat(to, name, times, AT_SYMLINK_NOFOLLOW);
}

/*
 * Reopens the descriptor that was seen to be a regular file, since the name may be another's by now. Without
 * O_NONBLOCK, that would wait 45 seconds for each file that a paused workload has a lease on.
 */
static int copy_file(struct copy copy, int checked, const struct stat *status, int to, const char *name)
{
    auto_arena struct arena arena = {0};
    const char *inode =
        status->st_nlink > 1 ? arena_format(&arena, "%" PRIu64, (uint64_t)status->st_ino) : NULL;
    if (inode && linkat(copy.linked, inode, to, name, 0) == 0)
        return 0;
    if (inode && errno == EMLINK) /* ours is the one too many, and this is its last name */
        return renameat(copy.linked, inode, to, name);
    if (inode && errno != ENOENT)
        return -1;
    auto_close int from =
        open(arena_format(&arena, "/proc/self/fd/%d", checked), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    auto_close int made = from < 0 ? -1 : openat(to, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (made < 0 || copy_content(from, made, status->st_size) < 0 ||
        copy_status(status, from, made, to, name) < 0)
        return -1;
    return inode ? linkat(to, name, copy.linked, inode, 0) : 0;
}

static int copy_special(int entry, const struct stat *status, int to, const char *name)
{
    auto_arena struct arena arena = {0};
    const char *target = S_ISLNK(status->st_mode) ? fd_read_link(&arena, entry, "") : NULL;
    bool is_whiteout = S_ISCHR(status->st_mode) && !status->st_rdev;
    if (!target && !is_whiteout && !S_ISFIFO(status->st_mode))
        return S_ISLNK(status->st_mode) ? -1 : 0;
    if ((target ? symlinkat(target, to, name) : mknodat(to, name, status->st_mode & S_IFMT, 0)) < 0)
        return -1;
    return copy_status(status, -1, -1, to, name);
}

static int copy_entry(struct copy copy, int *entry, int to, const char *name, struct error *err);

static int failure(struct copy copy, const char *name, struct error *err)
{
    auto_arena struct arena arena = {0};
    int code = errno;
    if (code == EWOULDBLOCK)
        return error_set(err, "copy %s from %s: a program holds a lease on it; stop the session first",
                         text_printable(&arena, name), copy.top);
    return error_code(err, code, "copy %s from %s", text_printable(&arena, name), copy.top);
}

static int copy_directory(struct copy copy, int *entry, const struct stat *status, int to, const char *name,
                          struct error *err)
{
    if (++copy.depth >= WALK_DEPTH)
        return error_set(err, "%s has directories nested more than %d deep; remove those", copy.top,
                         WALK_DEPTH - 2);
    auto_closedir DIR *listing = fd_list(*entry, ".");
    fd_close(entry);
    auto_close int made =
        !listing || mkdirat(to, name, 0700) < 0 ? -1 : openat(to, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (made < 0)
        return failure(copy, name, err);
    for (struct dirent *found; errno = 0, (found = fd_list_next(listing));) {
        auto_close int inner = fd_open(dirfd(listing), found->d_name, O_PATH | O_NOFOLLOW, RESOLVE_NO_XDEV);
        if (inner < 0 && errno != ENOENT)
            return failure(copy, found->d_name, err);
        if (inner >= 0 && copy_entry(copy, &inner, made, found->d_name, err) < 0)
            return -1;
    }
    return errno || copy_status(status, dirfd(listing), made, to, name) < 0 ? failure(copy, name, err) : 0;
}

/* It may close `entry`, so that a deep tree takes fewer descriptors. */
static int copy_entry(struct copy copy, int *entry, int to, const char *name, struct error *err)
{
    struct stat status;
    if (fstat(*entry, &status) < 0)
        return failure(copy, name, err);
    if (S_ISDIR(status.st_mode))
        return copy_directory(copy, entry, &status, to, name, err);
    int result = S_ISREG(status.st_mode) ? copy_file(copy, *entry, &status, to, name)
                                         : copy_special(*entry, &status, to, name);
    return result < 0 ? failure(copy, name, err) : 0;
}

int layer_copy(const char *path, int to, const char *name, struct error *err)
{
    auto_close int entry = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    auto_close int linked = entry < 0 || mkdirat(to, LINKED_FILES, 0700) < 0
                                ? -1
                                : openat(to, LINKED_FILES, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (linked < 0)
        return error_errno(err, "copy %s", path);
    if (copy_entry((struct copy){path, linked, 0}, &entry, to, name, err) < 0)
        return -1;
    return folder_remove(to, LINKED_FILES, err);
}
