#include "libcontainer/rootfs/copy_up.h"

#include <limits.h>
#include <unistd.h>

#include "specs/base/fd.h"
#include "specs/base/file.h"

#define MAX_DEPTH 64

struct copy {
    const struct stat *owner; /* or NULL */
    int depth;
};

static int copy_folder(struct copy copy, DIR *from, int to, struct error *err);

/*
 * Reopen the descriptor that we checked to be a regular file. The name could have been replaced with a device
 * since.
 */
static int copy_content(int checked, int to, const char *name)
{
    auto_arena struct arena arena = {0};
    auto_close int in = open(arena_format(&arena, "/proc/self/fd/%d", checked), O_RDONLY | O_CLOEXEC);
    auto_close int out = in < 0 ? -1 : openat(to, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return out < 0 ? -1 : fd_copy(in, out);
}

static int copy_link(int link, int to, const char *name)
{
    char target[PATH_MAX + 1] = {0};
    return readlinkat(link, "", target, PATH_MAX) < 0 ? -1 : symlinkat(target, to, name);
}

static int copy_entry(struct copy copy, int from, int to, const char *name, struct error *err)
{
    struct stat status;
    auto_close int entry = openat(from, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (entry < 0 || fstat(entry, &status) < 0)
        return error_errno(err, "%s", name);

    if (S_ISDIR(status.st_mode)) {
        auto_closedir DIR *listing = fd_list(entry, ".");
        auto_close int made =
            !listing || mkdirat(to, name, 0700) < 0 ? -1 : openat(to, name, O_PATH | O_CLOEXEC);
        if (made < 0)
            return error_errno(err, "%s", name);
        if (copy_folder(copy, listing, made, err) < 0)
            return error_context(err, "%s", name);
    } else if (!S_ISREG(status.st_mode) && !S_ISLNK(status.st_mode)) {
        return 0;
    } else if ((S_ISREG(status.st_mode) ? copy_content : copy_link)(entry, to, name) < 0) {
        return error_errno(err, "%s", name);
    }

    /*
     * Using names is safe here, because `to` is a detached mount that no other process can reach. If the
     * owner has no id in this user namespace (EINVAL), the file stays ours.
     */
    const struct stat *owner = copy.owner ? copy.owner : &status;
    const struct timespec times[] = {status.st_atim, status.st_mtim};
    if ((fchownat(to, name, owner->st_uid, owner->st_gid, AT_SYMLINK_NOFOLLOW) < 0 && errno != EINVAL) ||
        (!S_ISLNK(status.st_mode) && fchmodat(to, name, status.st_mode & 07777, 0) < 0) ||
        utimensat(to, name, times, AT_SYMLINK_NOFOLLOW) < 0)
        return error_errno(err, "%s", name);
    return 0;
}

static int copy_folder(struct copy copy, DIR *from, int to, struct error *err)
{
    if (++copy.depth > MAX_DEPTH)
        return error_set(err, "folders are nested more than %d deep", MAX_DEPTH);
    for (struct dirent *entry; (entry = fd_list_next(from));)
        if (copy_entry(copy, dirfd(from), to, entry->d_name, err) < 0)
            return -1;
    return 0;
}

int copy_up(int from, int to, bool as_owner, struct error *err)
{
    struct stat owner;
    auto_closedir DIR *listing = fd_list(from, ".");
    if (!listing || fstat(to, &owner) < 0)
        return error_errno(err, "open the image's folder");
    return copy_folder((struct copy){.owner = as_owner ? &owner : NULL}, listing, to, err);
}
