#include "libcontainer/disk/walk.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>

#include "specs/base/fd.h"

static void descend(struct walk *walk, int parent, const char *name)
{
    auto_close int folder =
        fd_open(parent, name, O_RDONLY | O_DIRECTORY, RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV);
    /* It has gone or become something else, or it is the top of another mount. */
    if (folder < 0 && (errno == ENOENT || errno == ENOTDIR || errno == ELOOP || errno == EXDEV))
        return;
    DIR *listing = folder >= 0 && walk->depth < WALK_DEPTH ? fdopendir(folder) : NULL;
    if (listing) {
        walk->open[walk->depth++] = listing;
        fd_take(&folder);
    }
    walk->is_incomplete |= !listing;
}

void walk_begin(struct walk *walk, int root)
{
    walk->depth = 0;
    walk->is_incomplete = false;
    descend(walk, root, ".");
}

bool walk_next(struct walk *walk, struct walk_entry *entry)
{
    while (walk->depth) {
        DIR *listing = walk->open[walk->depth - 1];
        const struct dirent *found = fd_list_next(listing);
        if (!found) {
            closedir(walk->open[--walk->depth]);
            continue;
        }
        entry->folder = dirfd(listing);
        entry->name = found->d_name;
        if (fstatat(entry->folder, entry->name, &entry->status, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT) < 0) {
            walk->is_incomplete |= errno != ENOENT;
            continue;
        }
        if (S_ISDIR(entry->status.st_mode))
            descend(walk, entry->folder, entry->name);
        return true;
    }
    return false;
}

void walk_close(struct walk *walk)
{
    while (walk->depth)
        closedir(walk->open[--walk->depth]);
}
