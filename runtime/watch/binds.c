#include "runtime/watch/binds.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "libcontainer/rootfs/mount_api.h"
#include "libcontainer/rootfs/mount_table.h"
#include "specs/base/fd.h"
#include "specs/base/path.h"
#include "specs/base/text.h"

static int open_inside(int root, const char *path, int flags)
{
    return fd_open(root, path, O_PATH | flags, RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS);
}

/* Then a later mount lies over it, and the workload cannot reach it either. */
static bool is_covered(int code)
{
    return code == ENOENT || code == ENOTDIR;
}

/* Not a device: a masked file is a bind of /dev/null, and every write to that would take its name. */
static bool takes_changes(int fd)
{
    struct stat status;
    struct statvfs mount;
    if (fstat(fd, &status) < 0 || fstatvfs(fd, &mount) < 0)
        return true;
    return (S_ISDIR(status.st_mode) || S_ISREG(status.st_mode)) && !(mount.f_flag & ST_RDONLY);
}

static bool is_at_or_below(const char *path, const struct strings *tops)
{
    list_each (top, *tops)
        if (path_below(path, *top))
            return true;
    return false;
}

int watched_mounts_open(struct arena *arena, pid_t init, const struct strings *destinations,
                        struct watched_mounts *mounts, struct error *err)
{
    struct mount_table table = {0};
    auto_close int root = open(arena_format(arena, "/proc/%d/root", init), O_PATH | O_CLOEXEC);
    if (root < 0)
        return error_errno(err, "open the container's root");
    if (mount_table_read_at(arena, arena_format(arena, "/proc/%d/mountinfo", init), &table, err) < 0)
        return -1;

    /* A destination may lead through the image's symlinks, so the table may have it by another path. */
    struct strings tops = {0};
    list_each (destination, *destinations) {
        auto_close int fd = open_inside(root, *destination, 0);
        if (fd < 0 && !is_covered(errno))
            return error_errno(err, "open %s", *destination);
        uint64_t id = fd >= 0 && mount_is_top(fd) ? mount_id(fd) : 0;
        list_each (entry, table)
            if (id && entry->id == id)
                strings_add(arena, &tops, entry->point);
    }

    list_each (entry, table) {
        if (!is_at_or_below(entry->point, &tops))
            continue;
        auto_close int fd = open_inside(root, entry->point, O_NOFOLLOW);
        if (fd < 0 && !is_covered(errno))
            return error_errno(err, "open %s", entry->point);
        if (fd >= 0 && mount_id(fd) == entry->id && takes_changes(fd))
            *list_add(arena, mounts) = (struct watched_mount){entry->point, entry->device, entry->root,
                                                              text_is(entry->type, "overlay"), fd_take(&fd)};
    }
    return 0;
}
