/* The part of a session that its workload writes to. No name in there is ever followed. */
#include "runtime/sandbox/session_files.h"

#include <stdio.h>
#include <unistd.h>

#include "libcontainer/disk/walk.h"
#include "libcontainer/rootfs/copy_up.h"
#include "libcontainer/rootfs/overlay.h"
#include "libcontainer/rootfs/resolve.h"
#include "runtime/sandbox/leftovers.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/log.h"
#include "specs/base/path.h"

/* Unless a snapshot lies below, it starts as a copy of the image's. It gets its name only once that is whole.
 */
static int make_home(const struct plan *plan, struct error *err)
{
    const struct session_home *home = &plan->session_home;
    const char *draft = arena_format(plan->arena, "%s.new", home->source);
    auto_close int folder = leftovers_erase(draft, err) < 0 ? -1 : folder_ensure(draft, 0755, err);
    if (folder < 0)
        return -1;
    if (fchown(folder, home->uid, home->gid) < 0)
        return error_errno(err, "give %s to the workload", draft);

    auto_close int root = open(plan->config.root.path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    auto_close int original = home->is_layered ? -1 : root_open(root, home->place, O_DIRECTORY);
    if (original >= 0 && copy_up(original, folder, true, err) < 0)
        log_warning("the session lacks a part of the image's %s: %s", home->place, err->message);
    return rename(draft, home->source) < 0 ? error_errno(err, "create %s", home->source) : 0;
}

/*
 * Under root, another profile can mean another uid, which must then own HOME. The top directory is changed
 * last, because its owner tells the next start whether this was finished.
 */
static int hand_over_home(const struct session_home *home, const struct stat *top, struct error *err)
{
    struct walk walk = {0};
    struct walk_entry entry;
    auto_close int folder = open(home->source, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int result = 0;
    for (walk_begin(&walk, folder); result == 0 && walk_next(&walk, &entry);)
        if (entry.status.st_uid == top->st_uid)
            result = fchownat(entry.folder, entry.name, home->uid, home->gid, AT_SYMLINK_NOFOLLOW);
    if (result < 0 || fchown(folder, home->uid, home->gid) < 0)
        result = error_errno(err, "give %s to the workload", home->source);
    walk_close(&walk);
    return result;
}

/* Without root, a directory that the workload has closed hides a symlink from us, but not from a mount. */
static int look_inside(struct arena *arena, const char *path, struct stat *status)
{
    int result = lstat(path, status);
    return result < 0 && errno == EACCES && chmod(path_parent(arena, path), S_IRWXU) == 0
               ? lstat(path, status)
               : result;
}

/* The way to `place`, which is `below` the host's `top`. With `owner`, missing directories on it are made. */
static int prepare_way(struct arena *arena, const char *top, const char *below, const char *place,
                       const struct session_home *owner, struct error *err)
{
    const char *path = top;
    struct strings names = strings_split(arena, below ? below : "", '/');
    list_each (name, names) {
        struct stat status;
        bool is_last = list_index(names, name) + 1 == names.count;
        path = path_from(arena, path, *name);
        if (look_inside(arena, path, &status) < 0) {
            if (errno != ENOENT && errno != ENOTDIR)
                return error_errno(err, "check the way to %s: %s", place, path);
            /* Otherwise root would make them, and the workload could never write to them, or remove them. */
            if (is_last || !owner || mkdir(path, 0755) < 0 || lchown(path, owner->uid, owner->gid) < 0)
                return 0; /* if the mount cannot do without, it says why */
        } else if (S_ISLNK(status.st_mode)) {
            return error_set(
                err, "an earlier run left a symlink on the way to %s, which would move that mount; remove %s",
                place, path);
        } else if (owner && !is_last && !S_ISDIR(status.st_mode)) {
            return error_set(err, "an earlier run left a file on the way to %s; remove %s", place, path);
        }
    }
    return 0;
}

/* Whether the mount point lies in another bind within HOME, and so not in HOME's own directory. */
static bool is_in_other_bind(const struct plan *plan, const struct oci_mount *mount)
{
    for (const struct oci_mount *earlier = plan->config.mounts.items; earlier < mount; earlier++)
        if (!text_is_empty(path_below(earlier->destination, plan->session_home.place)) &&
            path_below(mount->destination, earlier->destination))
            return true;
    return false;
}

/* A bind that was led into another could cover what is protected there, or leave its mount point on the host.
 */
static int prepare_mount_points(const struct plan *plan, struct error *err)
{
    struct arena *arena = plan->arena;
    const struct session_home *home = &plan->session_home;
    const char *root = plan->session_root;
    list_each (mount, plan->config.mounts) {
        const char *place = mount->destination;
        if (!oci_mount_is_bind(mount) || is_in_other_bind(plan, mount))
            continue;
        if (prepare_way(arena, home->source, path_below(place, home->place), place, home, err) < 0 ||
            (root && prepare_way(arena, path_from(arena, root, OVERLAY_UPPER), place, place, NULL, err) < 0))
            return -1;
    }
    return 0;
}

static int prepare_home(const struct plan *plan, struct error *err)
{
    const struct session_home *home = &plan->session_home;
    struct stat top;
    if (lstat(home->source, &top) < 0)
        return errno == ENOENT ? make_home(plan, err) : error_errno(err, "open %s", home->source);
    /* After a `chmod 0 ~`, nothing could be mounted in it, and no command could undo that. */
    if ((top.st_mode & S_IRWXU) != S_IRWXU && chmod(home->source, (top.st_mode & 0777) | S_IRWXU) < 0)
        return error_errno(err, "open %s", home->source);
    return top.st_uid == home->uid || geteuid() != 0 ? 0 : hand_over_home(home, &top, err);
}

int session_prepare_files(const struct session *session, const struct plan *plan, struct error *err)
{
    const char *root = plan->session_root;
    auto_close int files = folder_ensure(root ? root : session->files, 0700, err);
    return files < 0 || prepare_home(plan, err) < 0 ? -1 : prepare_mount_points(plan, err);
}
