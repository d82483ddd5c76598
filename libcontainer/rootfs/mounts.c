/* The config's mounts, in order. */
#include <errno.h>
#include <linux/magic.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>

#include "libcontainer/rootfs/binds.h"
#include "libcontainer/rootfs/filesystem.h"
#include "libcontainer/rootfs/overlay.h"
#include "libcontainer/rootfs/resolve.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/path.h"

/*
 * The files in /proc that a config may mount over, as lxcfs does. None is a file that we write settings to,
 * so covering it cannot disable a restriction.
 */
#define REPLACEABLE_IN_PROC                                                                                  \
    "/proc/cpuinfo /proc/diskstats /proc/meminfo /proc/stat /proc/swaps /proc/uptime /proc/loadavg "         \
    "/proc/slabinfo /proc/net/dev /proc/sys/crypto/fips_enabled /proc/sys/kernel/ns_last_pid"

static int require_real_path(const struct rootfs *rootfs, const char *path, struct error *err)
{
    auto_close int real = root_open_real(rootfs->root, path);
    if (real < 0 && errno == ELOOP)
        return error_set(err, "%s is a link in the image, and must be a real folder; rebuild the image",
                         path);
    return 0;
}

/* Where those that are mounted so far lie, but for any that `destination` names as a place to mount in. */
static struct strings shielded_places(const struct rootfs *rootfs, const char *destination)
{
    struct strings places = {0};
    list_each (planned, rootfs->mounts)
        if (planned->shielded_at && !(destination && path_below(destination, planned->config->destination)))
            strings_add(rootfs->arena, &places, planned->shielded_at);
    return places;
}

static int open_target(struct rootfs *rootfs, const struct planned_mount *planned, struct error *err)
{
    const struct oci_mount *config = planned->config;
    const char *path = config->destination;
    bool is_procfs = text_is(config->type, "proc") && !planned->source;
    if (text_is(path, "/proc") && !is_procfs)
        return error_set(err, "only procfs can be mounted there");
    /*
     * We mask paths and create devices below these names. If one were a symlink, that work would land
     * elsewhere and leave the real mount unprotected (CVE-2023-27561).
     */
    if ((is_procfs || text_is_one_of(path, "/sys /dev")) && require_real_path(rootfs, path, err) < 0)
        return -1;

    bool is_file = planned->source && !S_ISDIR(planned->source->status.st_mode);
    struct strings shielded = shielded_places(rootfs, path);
    auto_close int target =
        root_create_outside(rootfs->root, path, is_file ? S_IFREG : S_IFDIR, &shielded, err);
    struct statfs system;
    struct stat status, root;
    if (target < 0 && err->code == EXDEV && shielded.count)
        return error_set(
            err,
            "a symlink in the image leads this path into a directory of the host; choose another destination");
    if (target < 0)
        return -1;
    if (fstatfs(target, &system) < 0 || fstat(target, &status) < 0 || fstat(rootfs->root, &root) < 0)
        return error_errno(err, "stat");
    if (system.f_type == PROC_SUPER_MAGIC && !is_procfs && !text_is_one_of(path, REPLACEABLE_IN_PROC))
        return error_set(err, "nothing can be mounted inside /proc; choose another destination");
    if (file_is_same(&status, &root) && mount_id(target) == mount_id(rootfs->root))
        return error_set(err, "the image links this path to its root; choose another destination");
    if (is_file == S_ISDIR(status.st_mode))
        return error_code(err, ENOTDIR, "cannot mount a %s over the image's %s", is_file ? "file" : "folder",
                          is_file ? "folder" : "file");
    return fd_take(&target);
}

/* A user namespace cannot lift a restriction from a mount of the host's, nor change its access-time mode. */
static int explain_locked(int mount, const struct mount_options *options, struct error *err)
{
    static const struct {
        uint64_t attribute;
        long flag;
        const char *held, *asked;
    } lockable[] = {
        {MOUNT_ATTR_RDONLY, ST_RDONLY, "ro", "rw"},
        {MOUNT_ATTR_NOSUID, ST_NOSUID, "nosuid", "suid"},
        {MOUNT_ATTR_NODEV, ST_NODEV, "nodev", "dev"},
        {MOUNT_ATTR_NOEXEC, ST_NOEXEC, "noexec", "exec"},
    };
    struct statfs system = {0};
    uint64_t cleared = options->own.attr_clr | options->tree.attr_clr;
    uint64_t changed = cleared | options->own.attr_set | options->tree.attr_set;
    fstatfs(mount, &system);
    array_each (lock, lockable)
        if (cleared & lock->attribute && system.f_flags & lock->flag)
            return error_set(
                err,
                "the source is mounted \"%s\", which is locked in a user namespace; remove the option \"%s\"",
                lock->held, lock->asked);
    if (changed & (MOUNT_ATTR__ATIME | MOUNT_ATTR_NODIRATIME))
        return error_set(
            err,
            "the source's access-time mode is locked in a user namespace; remove options such as \"noatime\"");
    if (options->tree.attr_clr)
        return error_set(
            err,
            "a mount below the source has a flag that is locked in a user namespace; remove options such as \"rrw\"");
    return error_code(err, EPERM, "set its options");
}

static int set_attributes(int mount, const struct mount_options *options, struct error *err)
{
    struct mount_attr own = options->own, own_propagation = {.propagation = own.propagation};
    own.propagation = 0;
    if (mount_change(mount, own, false) < 0 || mount_change(mount, options->tree, true) < 0 ||
        mount_change(mount, own_propagation, false) < 0)
        return errno == EPERM ? explain_locked(mount, options, err) : error_errno(err, "set its options");
    return 0;
}

static int remount(struct rootfs *rootfs, const struct planned_mount *planned, struct error *err)
{
    auto_close int mount = root_open_real(rootfs->root, planned->config->destination);
    if (mount < 0)
        return error_errno(err, "remount");
    if (planned->options.data.count && mount_reconfigure(mount, &planned->options.data, err) < 0)
        return -1;
    return set_attributes(mount, &planned->options, err);
}

/* A tmpfs over a directory of the image keeps that directory's mode. */
static void inherit_mode(struct rootfs *rootfs, struct planned_mount *planned)
{
    struct stat status;
    auto_close int covered = root_open(rootfs->root, planned->config->destination, 0);
    if (covered >= 0 && fstat(covered, &status) == 0)
        *list_insert(rootfs->arena, &planned->options.data, 0) =
            arena_format(rootfs->arena, "mode=%o", status.st_mode & 07777);
}

static int mount_one(struct rootfs *rootfs, struct planned_mount *planned, struct error *err)
{
    struct mount_options *options = &planned->options;
    if (options->behaviour & MOUNT_REMOUNT)
        return remount(rootfs, planned, err);
    if (planned->source_in_root && bind_clone_from_root(rootfs, planned, err) < 0)
        return -1;
    bool is_tmpfs = !planned->source && text_is(planned->config->type, "tmpfs");
    if (is_tmpfs)
        inherit_mode(rootfs, planned);

    auto_close int target = open_target(rootfs, planned, err);
    if (target < 0)
        return -1;
    auto_close int real = planned->source ? root_open_real(rootfs->root, planned->config->destination) : -1;
    auto_close int mount =
        planned->source ? bind_attach(planned, target, err) : filesystem_attach(rootfs, planned, target, err);
    if (mount < 0)
        return -1;
    if (planned->source && text_is(planned->source->path, rootfs->extras.untouched_source)) {
        auto_close int lower = fd_take(&mount);
        if ((mount = overlay_keep_changes(lower, target, err)) < 0)
            return -1;
    }
    if (planned->source && real < 0)
        planned->linked_mount_id = mount_id(mount);
    if (strings_contain(&rootfs->extras.shielded_binds, planned->config->destination) &&
        !(planned->shielded_at = fd_path(rootfs->arena, target)))
        return error_errno(err, "find where it is mounted");

    /*
     * A read-only tmpfs stays writable until rootfs_restrict, because we may still have to create mount
     * points and devices in it. A bind is made read-only at once.
     */
    bool later = is_tmpfs && mount_options_are_readonly(options);
    if (later) {
        options->own.attr_set &= ~(uint64_t)MOUNT_ATTR_RDONLY;
        options->tree.attr_set &= ~(uint64_t)MOUNT_ATTR_RDONLY;
    }
    if (rootfs->extras.isolates_readonly && mount_options_are_readonly(options)) {
        options->own.propagation = 0;
        options->tree.propagation = MS_PRIVATE;
    }
    if (set_attributes(mount, options, err) < 0)
        return -1;
    if (text_is_one_of(planned->config->destination, "/dev /proc /sys"))
        *list_add(rootfs->arena, &rootfs->vital_mounts) =
            (struct vital_mount){planned->config->destination, mount_id(mount)};
    if (later)
        *list_add(rootfs->arena, &rootfs->later_readonly) = fd_take(&mount);
    return 0;
}

/*
 * Check that /dev, /proc and /sys are still the mounts that we made. A symlink in the image could have led a
 * later bind on top of /dev, and we would then create device nodes on the host.
 */
static int check_vital_mounts(struct rootfs *rootfs, struct error *err)
{
    struct strings checked = {0};
    for (size_t i = rootfs->vital_mounts.count; i-- > 0;) {
        const struct vital_mount *vital = &rootfs->vital_mounts.items[i];
        if (strings_contain(&checked, vital->path))
            continue; /* the config itself replaced it */
        strings_add(rootfs->arena, &checked, vital->path);
        auto_close int now = root_open_real(rootfs->root, vital->path);
        if (now < 0 || mount_id(now) != vital->mount_id)
            return error_set(err, "a link in the image puts another mount over %s; rebuild the image",
                             vital->path);
    }
    return 0;
}

static int blame_mount(struct arena *arena, const struct oci_mount *mount, struct error *err)
{
    error_prepend(err, "%s at %s", oci_mount_label(arena, mount), mount->destination);
    if (mount->flag)
        err->kind = ERROR_MOUNT_UNUSABLE;
    return -1;
}

int rootfs_mount_all(struct rootfs *rootfs, struct error *err)
{
    /* The image's own /dev is never used (CVE-2025-31133). */
    static const char *dev_options[] = {"nosuid", "mode=755", "size=65536k"};
    static const struct oci_mount dev = {"/dev", "tmpfs", "tmpfs",
                                         .options = {dev_options, array_length(dev_options), 0}};
    struct planned_mount own_dev = {&dev, mount_options_parse(rootfs->arena, &dev.options), .mount = -1};
    if (!oci_mount_find(rootfs->config, "/dev") && mount_one(rootfs, &own_dev, err) < 0)
        return error_context(err, "/dev");

    list_each (planned, rootfs->mounts)
        if (mount_one(rootfs, planned, err) < 0)
            return blame_mount(rootfs->arena, planned->config, err);
    if (check_vital_mounts(rootfs, err) < 0)
        return -1;

    if (rootfs->extras.link)
        ignore_result(root_link(rootfs->root, rootfs->extras.link, rootfs->extras.link_target));
    /*
     * Create the working directory if it is missing, as runc does. If that fails, the later chdir reports it.
     */
    struct strings shielded = shielded_places(rootfs, NULL);
    auto_close int cwd =
        root_create_outside(rootfs->root, rootfs->config->process.cwd, S_IFDIR, &shielded, UNREAD_ERROR);
    return 0;
}
