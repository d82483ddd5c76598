#include "libcontainer/rootfs/engine_overlay.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "libcontainer/rootfs/mount_api.h"
#include "libcontainer/rootfs/mount_table.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/path.h"

/* Our own overlay names its layers in one option of 255 bytes. */
#define MOST_LAYERS 64
/* Others, such as metacopy=on and userxattr, change what the files in a layer mean. */
#define PLAIN_OPTIONS                                                                                        \
    "rw ro seclabel index=off metacopy=off nfs_export=off redirect_dir=on redirect_dir=off "                 \
    "redirect_dir=follow redirect_dir=nofollow uuid=on uuid=off uuid=null xino=on xino=off xino=auto "       \
    "nouserxattr volatile fsync=volatile"

static bool is_plain_option(const char *option)
{
    return text_after(option, "lowerdir=") || text_after(option, "upperdir=") ||
           text_after(option, "workdir=") || text_is_one_of(option, PLAIN_OPTIONS);
}

/*
 * The overlay keeps a layer that was unmounted since, whose name then leads to an empty mount point. "fs" and
 * "diff" are what engines call the directories that they unpack into.
 */
static bool is_still_there(struct arena *arena, const char *layer)
{
    const char *real = file_real_path(arena, layer);
    if (!real || text_is_one_of(path_last(real), "fs diff"))
        return real;
    auto_closedir DIR *listing = fd_list(AT_FDCWD, real);
    return listing && fd_list_next(listing);
}

/* The names are those of the namespace that made the mount. An overlay's top has its upper layer's times. */
static bool is_upper_layer(int overlay, const char *path)
{
    struct stat top, upper;
    return fstat(overlay, &top) == 0 && stat(path, &upper) == 0 &&
           file_change_time(&top) == file_change_time(&upper);
}

struct engine_overlay engine_overlay_find(struct arena *arena, int overlay)
{
    struct statfs system;
    struct mount_entry entry;
    if (fstatfs(overlay, &system) < 0 || system.f_type != OVERLAYFS_SUPER_MAGIC ||
        mount_table_find(arena, mount_id(overlay), &entry, UNREAD_ERROR) < 0 ||
        !text_is(entry.point, fd_path(arena, overlay)) || !text_is(entry.root, "/"))
        return (struct engine_overlay){0};

    struct engine_overlay found = {.is_plain = true};
    const char *upper = NULL;
    list_each (option, entry.options) {
        if (text_after(*option, "lowerdir="))
            found.layers = strings_split(arena, text_after(*option, "lowerdir="), ':');
        if (text_after(*option, "upperdir="))
            upper = text_after(*option, "upperdir=");
        found.is_plain = found.is_plain && is_plain_option(*option);
    }
    found.is_plain =
        found.is_plain && upper && is_upper_layer(overlay, upper) && found.layers.count < MOST_LAYERS;
    list_each (layer, found.layers)
        found.is_plain = found.is_plain && is_still_there(arena, *layer);

    if (upper && found.layers.count)
        *list_insert(arena, &found.layers, 0) = upper;
    list_each (layer, found.layers)
        if (**layer != '/' || strchr(*layer, '\\'))
            return (struct engine_overlay){0};
    return found;
}
