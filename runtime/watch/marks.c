#include "runtime/watch/marks.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/fanotify.h>

#include "libcontainer/rootfs/mount_api.h"
#include "libcontainer/rootfs/mount_table.h"
#include "specs/base/fd.h"
#include "specs/base/text.h"

#define MINOR_BITS 20
#define WRITES (FAN_OPEN | FAN_MODIFY)

int marks_check_host(struct error *err)
{
    /* No descriptor is -1, so this changes nothing. */
    if (fanotify_mark(-1, FAN_MARK_ADD, FAN_OPEN, AT_FDCWD, "/") < 0 && errno == ENOSYS)
        return error_set(err, "this kernel has no fanotify; use one that has CONFIG_FANOTIFY");
    return 0;
}

int marks_open(struct marks *marks, struct error *err)
{
    for (enum mark_group group = 0; group < MARK_GROUPS; group++) {
        int *fd = &marks->groups[group];
        if (*fd < 0)
            *fd = fanotify_init(FAN_CLOEXEC | (group == MARKS_WITH_HANDLES ? FAN_REPORT_FID : 0), O_RDONLY);
        if (*fd < 0 && errno == EMFILE)
            return error_set(err, "watch.files needs two fanotify groups; raise fs.fanotify.max_user_groups");
        if (*fd < 0)
            return error_errno(err, "make a fanotify group for watch.files");
    }
    return 0;
}

void marks_close(struct marks *marks)
{
    array_each (group, marks->groups)
        fd_close(group);
}

static bool mark(struct arena *arena, int group, uint64_t events, int place)
{
    /* By its path, since fanotify takes no O_PATH descriptor. */
    return fanotify_mark(group,
                         FAN_MARK_ADD | FAN_MARK_FILESYSTEM | FAN_MARK_IGNORED_MASK |
                             FAN_MARK_IGNORED_SURV_MODIFY,
                         events, AT_FDCWD, arena_format(arena, "/proc/self/fd/%d", place)) == 0;
}

/* An upper layer is not among the container's mounts, and Btrfs takes this mark only at its top volume. */
static bool mark_through_the_host(struct arena *arena, int group, uint32_t device)
{
    const char *number =
        arena_format(arena, "%u:%u", device >> MINOR_BITS, device & ((1U << MINOR_BITS) - 1));
    struct mount_table table = {0};
    if (mount_table_read(arena, &table, UNREAD_ERROR) < 0)
        return false;
    list_each (entry, table) {
        auto_close int place = text_is(entry->device, number) ? open(entry->point, O_PATH | O_CLOEXEC) : -1;
        if (place >= 0 && mount_id(place) == entry->id && mark(arena, group, FAN_ATTRIB, place))
            return true;
    }
    return false;
}

int marks_add(const struct marks *marks, const struct watched_mount *mount, uint32_t device,
              struct error *err)
{
    auto_arena struct arena arena = {0};
    /* Any mark at all brings the notices of new, removed and renamed entries. */
    int with_handles = marks->groups[MARKS_WITH_HANDLES];
    if (!mount->is_overlay && mark(&arena, with_handles, WRITES | FAN_ATTRIB, mount->fd))
        return 0;
    if (!mark(&arena, marks->groups[MARKS_PLAIN], WRITES, mount->fd))
        return error_errno(err, "put a fanotify mark on %s for watch.files", mount->point);
    if (mark_through_the_host(&arena, with_handles, device))
        return 0;
    return error_set(
        err,
        "watch.files cannot see all changes in %s, since fanotify cannot mark %s; bind it read-only, "
        "or move it to a file system such as ext4 or xfs",
        mount->point, mount->is_overlay ? "the upper layer of that overlay" : "its file system");
}
