#include "libcontainer/rootfs/overlay.h"

#include <errno.h>
#include <linux/openat2.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "libcontainer/rootfs/engine_overlay.h"
#include "libcontainer/rootfs/shift_owners.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"

static int add_layer(struct arena *arena, int folder, int user_namespace, struct descriptors *layers)
{
    struct mount_attr change = {.propagation = MS_PRIVATE};
    if (user_namespace >= 0) {
        change.attr_set = MOUNT_ATTR_IDMAP;
        change.userns_fd = (unsigned)user_namespace;
    }
    auto_close int layer = mount_clone(folder, false);
    if (layer < 0 || mount_change(layer, change, false) < 0)
        return -1;
    *list_add(arena, layers) = fd_take(&layer);
    return 0;
}

static bool add_layers(struct arena *arena, const struct strings *paths, int user_namespace,
                       struct descriptors *layers)
{
    list_each (path, *paths) {
        auto_close int layer = fd_open(AT_FDCWD, *path, O_PATH | O_DIRECTORY, RESOLVE_NO_MAGICLINKS);
        if (layer < 0 || add_layer(arena, layer, user_namespace, layers) < 0) {
            list_each (mapped, *layers)
                fd_close(mapped);
            layers->count = 0;
            break;
        }
    }
    return layers->count;
}

int overlay_clone_layers(struct arena *arena, int folder, int user_namespace, bool may_unstack,
                         struct descriptors *layers, struct error *err)
{
    struct engine_overlay engine =
        may_unstack ? engine_overlay_find(arena, folder) : (struct engine_overlay){0};
    if ((engine.is_plain && add_layers(arena, &engine.layers, user_namespace, layers)) ||
        add_layer(arena, folder, user_namespace, layers) == 0)
        return 0;
    if (errno != EINVAL)
        return error_errno(err, "make an idmapped mount, which needs the host's root");

    /* Older kernels cannot idmap an overlay, but can the layers beneath it. */
    if (!may_unstack)
        engine = engine_overlay_find(arena, folder);
    add_layers(arena, &engine.layers, user_namespace, layers);
    return 0;
}

/* Before Linux 6.15 an overlay takes only attached mounts, so they go into the tmpfs, out of sight. */
static const char *attach_layers(struct arena *arena, const struct descriptors *layers, int tmpfs)
{
    struct strings names = {0};
    list_each (layer, *layers) {
        const char *name = arena_format(arena, "%zx", list_index(*layers, layer));
        auto_close int place = mkdirat(tmpfs, name, 0700) < 0 ? -1 : openat(tmpfs, name, O_PATH | O_CLOEXEC);
        if (place < 0 || mount_attach(*layer, place) < 0)
            return NULL;
        strings_add(arena, &names, name);
    }
    return strings_join(arena, &names, ":");
}

static int prepare_changes(int tmpfs, int kept, const struct stat *top)
{
    auto_close int place =
        kept < 0 || mkdirat(tmpfs, "kept", 0700) < 0 ? -1 : openat(tmpfs, "kept", O_PATH | O_CLOEXEC);
    int folder = kept < 0 ? tmpfs : kept;
    if ((kept >= 0 && mount_attach(kept, place) < 0) ||
        (mkdirat(folder, OVERLAY_WORK, 0700) < 0 && errno != EEXIST) ||
        (mkdirat(folder, OVERLAY_UPPER, top->st_mode & 01777) < 0 && errno != EEXIST))
        return -1;
    return fchownat(folder, OVERLAY_UPPER, top->st_uid, top->st_gid, 0);
}

static int attach_overlay(const struct descriptors *layers, int tmpfs, int kept, int target,
                          const char *label, const char *option, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct stat top;
    const char *lower = NULL;
    if (fstat(tmpfs, &top) < 0 || mount_attach(tmpfs, target) < 0 || prepare_changes(tmpfs, kept, &top) < 0 ||
        !(lower = attach_layers(&arena, layers, tmpfs)) || fchdir(tmpfs) < 0)
        return error_errno(err, "prepare an overlay");

    /*
     * The options hold only names that we chose, relative to the tmpfs. A path from outside could hold a
     * comma or colon, and so add options or layers.
     */
    struct strings data = strings_split(&arena,
                                        kept < 0 ? "upperdir=upper workdir=work index=off"
                                                 : "upperdir=kept/upper workdir=kept/work index=off",
                                        ' ');
    strings_add(&arena, &data, arena_format(&arena, "lowerdir=%s", lower));
    /* Without redirect_dir a directory from the image cannot be renamed. A user namespace may not use it. */
    strings_add(&arena, &data, user_namespace_is_initial() ? "redirect_dir=on" : "userxattr");
    if (option)
        strings_add(&arena, &data, option);
    if (label)
        strings_add(&arena, &data, arena_format(&arena, "context=%s", label));
    auto_close int overlay = mount_new("overlay", "overlay", &data, 0, err);
    if (overlay < 0)
        return error_context(
            err, "%s",
            kept < 0
                ? "overlay"
                : "keep the changes, which needs a file system such as ext4 or xfs, and in a user namespace of ours Linux 5.19");
    if (mount_attach(overlay, tmpfs) < 0)
        return error_errno(err, "attach an overlay");
    return fd_take(&overlay);
}

int overlay_attach(const struct descriptors *layers, int tmpfs, int kept, int target, const char *label,
                   struct error *err)
{
    return attach_overlay(layers, tmpfs, kept, target, label, NULL, err);
}

int overlay_attach_shifted(const struct descriptors *layers, const struct id_maps *owners, int tmpfs,
                           int target, const char *label, struct error *err)
{
    /* With metacopy, a change of owner copies none of a file's content. */
    auto_close int overlay = attach_overlay(layers, tmpfs, -1, target, label, "metacopy=on", err);
    if (overlay < 0 || shift_owners(overlay, owners, err) < 0)
        return error_context(err, "give the image's files the container's ids");
    return fd_take(&overlay);
}

int overlay_keep_changes(int lower, int folder, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct strings data = strings_split(
        &arena, "upperdir=" OVERLAY_UPPER " workdir=" OVERLAY_WORK " index=off metacopy=off", ' ');
    /* Without redirect_dir a directory of the lower layer cannot be renamed. A user namespace may not use it.
     */
    strings_add(&arena, &data, user_namespace_is_initial() ? "redirect_dir=on" : "userxattr");
    strings_add(&arena, &data, arena_format(&arena, "lowerdir=/proc/self/fd/%d", lower));
    if (fchdir(folder) < 0)
        return error_errno(err, "enter the folder for changes");
    auto_close int overlay = mount_new("overlay", "overlay", &data, 0, err);
    struct statfs system;
    if (overlay < 0)
        return error_context(
            err, "keep changes in an overlay, which needs a file system such as ext4 or xfs%s",
            user_namespace_is_initial() ? " and, if the workspace's owner is mapped, Linux 5.19"
                                        : " and, without root, no mount point below the workspace");
    if (fstatfs(overlay, &system) < 0 || system.f_flags & MS_RDONLY)
        return error_set(err, "the kernel cannot write to the folder for changes; choose another");
    return mount_attach(overlay, lower) < 0 ? error_errno(err, "attach an overlay") : fd_take(&overlay);
}
