#include "libcontainer/rootfs/resolve.h"

#include <errno.h>
#include <linux/openat2.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/path.h"

int root_open(int root, const char *path, int extra_flags)
{
    return fd_open(root, path, O_PATH | extra_flags, RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS);
}

int root_open_real(int root, const char *path)
{
    return fd_open(root, path, O_PATH, RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS);
}

/* None of these calls follows a symlink in the last component. `target` is for S_IFLNK. */
static int make_entry(int parent, const char *name, mode_t type, const char *target)
{
    return type == S_IFDIR   ? mkdirat(parent, name, 0755)
           : type == S_IFLNK ? symlinkat(target, parent, name)
                             : mknodat(parent, name, S_IFREG | 0644, 0);
}

/* For an idmapped mount in which we have no id, and so cannot own a file. */
static int make_entry_as_owner(int parent, const char *name, mode_t type, const char *target)
{
    struct stat status;
    int death_signal, dumpable = prctl(PR_GET_DUMPABLE, 0, 0, 0, 0);
    if (fstat(parent, &status) < 0 || prctl(PR_GET_PDEATHSIG, &death_signal, 0, 0, 0) < 0)
        return -1;
    gid_t gid = (gid_t)setfsgid(status.st_gid);
    uid_t uid = (uid_t)setfsuid(status.st_uid);
    int result = make_entry(parent, name, type, target), code = errno;
    setfsuid(uid);
    setfsgid(gid);
    /* The kernel resets these two whenever an id changes. */
    if (prctl(PR_SET_PDEATHSIG, death_signal, 0, 0, 0) < 0 ||
        prctl(PR_SET_DUMPABLE, dumpable == 1, 0, 0, 0) < 0)
        return -1;
    errno = code;
    return result;
}

int root_explain(int root, const char *path, const char *action, struct error *err)
{
    int code = errno;
    /* The kernel gives ELOOP for a magic link too. Without our flag against them, it gives EXDEV. */
    auto_close int again = code == ELOOP ? fd_open(root, path, O_PATH, RESOLVE_IN_ROOT) : -1;
    if (code == ELOOP && again < 0 && errno == EXDEV)
        return error_set(
            err,
            "%s leads through a magic link of /proc, such as /proc/self/fd/N, and so could leave the container's root; replace the symlink in the image, or choose another path",
            path);
    return error_code(err, code, "%s %s in the container", action, path);
}

/* Sets errno if so. */
static bool is_avoided(struct arena *arena, int fd, const struct strings *avoided)
{
    const char *place = avoided->count ? fd_path(arena, fd) : NULL;
    list_each (directory, *avoided)
        if (!place || path_below(place, *directory)) {
            errno = EXDEV;
            return true;
        }
    return false;
}

/* `budget` bounds the work that an image full of dangling symlinks can cause. */
static int create(struct arena *arena, int root, const char *path, mode_t type, const struct strings *avoided,
                  int *budget)
{
    int fd = root_open(root, path, 0);
    if (fd >= 0 || errno != ENOENT)
        return fd;
    if (--*budget < 0) {
        errno = ELOOP;
        return -1;
    }

    const char *above = path_parent(arena, path), *name = path_last(path);
    auto_close int parent = create(arena, root, above, S_IFDIR, avoided, budget);
    if (parent < 0 || is_avoided(arena, parent, avoided))
        return -1;
    if (*name && make_entry(parent, name, type, "") < 0 &&
        (errno != EOVERFLOW || make_entry_as_owner(parent, name, type, "") < 0)) {
        if (errno != EEXIST)
            return -1;
        /*
         * The name is a dangling symlink, as /etc/resolv.conf often is. Create its target, still inside the
         * root.
         */
        const char *target = fd_read_link(arena, parent, name);
        if (target)
            return create(arena, root, path_from(arena, above, target), type, avoided, budget);
    }
    return root_open(root, path, 0);
}

int root_create_outside(int root, const char *path, mode_t type, const struct strings *avoided,
                        struct error *err)
{
    auto_arena struct arena arena = {0};
    int budget = 256;
    auto_close int fd = create(&arena, root, path, type, avoided, &budget);
    return fd < 0 || is_avoided(&arena, fd, avoided) ? root_explain(root, path, "create", err) : fd_take(&fd);
}

int root_create(int root, const char *path, mode_t type, struct error *err)
{
    return root_create_outside(root, path, type, &(struct strings){0}, err);
}

int root_link(int root, const char *path, const char *target)
{
    auto_arena struct arena arena = {0};
    const char *above = path_parent(&arena, path);
    /* A symlink of the image's could lead into a bind, and we would write to the host. */
    auto_close int real = root_open_real(root, above);
    if (real < 0 && errno != ENOENT)
        return -1;
    auto_close int parent = root_create(root, above, S_IFDIR, UNREAD_ERROR);
    if (parent < 0)
        return -1;
    int result = make_entry(parent, path_last(path), S_IFLNK, target);
    return result < 0 && errno == EOVERFLOW ? make_entry_as_owner(parent, path_last(path), S_IFLNK, target)
                                            : result;
}

int root_read(struct arena *arena, int root, const char *path, size_t limit, struct text *content,
              struct error *err)
{
    struct stat status;
    auto_close int fd = root_open(root, path, 0);
    if (fd < 0 || fstat(fd, &status) < 0)
        return root_explain(root, path, "open", err);
    if (!S_ISREG(status.st_mode))
        return error_set(err, "%s in the container is not a regular file", path);
    return file_read(arena, AT_FDCWD, arena_format(arena, "/proc/self/fd/%d", fd), limit, content, err);
}
