/* The nodes and symlinks of /dev. */
#include <errno.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "libcontainer/rootfs/resolve.h"
#include "libcontainer/rootfs/rootfs.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/path.h"

#define ANY (-1)

/* Those with no path come with the devpts mount. */
static const struct oci_device default_devices[] = {
    {"c", "/dev/null", .major = 1, .minor = 3},    {"c", "/dev/zero", .major = 1, .minor = 5},
    {"c", "/dev/full", .major = 1, .minor = 7},    {"c", "/dev/random", .major = 1, .minor = 8},
    {"c", "/dev/urandom", .major = 1, .minor = 9}, {"c", "/dev/tty", .major = 5, .minor = 0},
    {"c", NULL, .major = 5, .minor = 2},           {"c", NULL, .major = 136, .minor = ANY},
};

static const struct string_entry links[] = {
    {"fd", "/proc/self/fd"},       {"stdin", "/proc/self/fd/0"}, {"stdout", "/proc/self/fd/1"},
    {"stderr", "/proc/self/fd/2"}, {"ptmx", "pts/ptmx"},
};

bool rootfs_is_default_device(int64_t major, int64_t minor)
{
    array_each (device, default_devices)
        if (device->major == major && (device->minor == ANY || device->minor == minor))
            return true;
    return false;
}

struct oci_device_rules rootfs_device_rules(struct arena *arena, const struct oci_config *config)
{
    struct oci_device_rules rules = config->linux.resources.devices;
    rules.capacity = 0; /* so that the config's list is copied, not changed */
    array_each (device, default_devices)
        *list_add(arena, &rules) = (struct oci_device_rule){
            true, "c", {true, device->major}, {device->minor != ANY, device->minor}, "rwm"};
    return rules;
}

static mode_t node_type(const struct oci_device *device)
{
    return text_is(device->type, "b") ? S_IFBLK : text_is(device->type, "p") ? S_IFIFO : S_IFCHR;
}

static dev_t node_number(const struct oci_device *device)
{
    return node_type(device) == S_IFIFO ? 0 : makedev((unsigned)device->major, (unsigned)device->minor);
}

static bool is_node(int fd, const struct oci_device *device)
{
    struct stat status;
    return fstat(fd, &status) == 0 && (status.st_mode & S_IFMT) == node_type(device) &&
           status.st_rdev == node_number(device);
}

/*
 * A user namespace may not create device nodes. Bind the host's node instead, after checking that it has the
 * right type and numbers.
 */
static int bind_host_node(struct rootfs *rootfs, const struct oci_device *device, struct error *err)
{
    auto_close int node = open(device->path, O_PATH | O_CLOEXEC);
    if (node < 0 || !is_node(node, device))
        return error_set(err,
                         "a user namespace cannot make devices, and the host has no such node at that path");
    auto_close int target = root_create(rootfs->root, device->path, S_IFREG, err);
    if (target < 0)
        return -1;
    return mount_bind(node, target, 0) < 0 ? error_errno(err, "bind the host's node") : 0;
}

static int make_node(struct rootfs *rootfs, const struct oci_device *device, struct error *err)
{
    if (text_is(device->path, "/dev/ptmx") || oci_mount_find(rootfs->config, device->path))
        return 0;
    const char *name = path_last(device->path), *above = path_parent(rootfs->arena, device->path);
    auto_close int elsewhere = text_is(above, "/dev") ? -1 : root_create(rootfs->root, above, S_IFDIR, err);
    int folder = text_is(above, "/dev") ? rootfs->dev : elsewhere;
    if (folder < 0)
        return -1;

    mode_t mode = device->file_mode.is_set ? device->file_mode.value & 0777 : 0666;
    if (mknodat(folder, name, node_type(device) | mode, node_number(device)) < 0) {
        if (errno == EPERM)
            return bind_host_node(rootfs, device, err);
        if (errno != EEXIST)
            return error_errno(err, "mknod");
        auto_close int existing = openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        return is_node(existing, device) ? 0 : error_set(err, "something else is at that path");
    }

    uint32_t uid, gid;
    if (!oci_id_to_host(&rootfs->owners.uids, (uint32_t)device->uid.value, &uid) ||
        !oci_id_to_host(&rootfs->owners.gids, (uint32_t)device->gid.value, &gid))
        return error_set(err, "its owner has no id in the user namespace");
    if (uid == 0 && gid == 0)
        return 0;
    auto_close int node = openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (!is_node(node, device))
        return error_set(err, "it was replaced while being made");
    return fchownat(node, "", uid, gid, AT_EMPTY_PATH) < 0 ? error_errno(err, "chown") : 0;
}

static bool config_has_device(const struct oci_config *config, const char *path)
{
    list_each (device, config->linux.devices)
        if (text_is(device->path, path))
            return true;
    return false;
}

int rootfs_make_devices(struct rootfs *rootfs, struct error *err)
{
    const struct oci_config *config = rootfs->config;
    const struct oci_mount *dev_mount = oci_mount_find(config, "/dev");
    rootfs->dev = root_open_real(rootfs->root, "/dev");
    if (rootfs->dev < 0)
        return error_errno(err, "open /dev");
    if (dev_mount && oci_mount_is_bind(dev_mount))
        return 0; /* a directory of the host's, which is not ours to fill */

    list_each (device, config->linux.devices)
        if (make_node(rootfs, device, err) < 0)
            return error_context(err, "linux.devices[%zu] at %s", list_index(config->linux.devices, device),
                                 device->path);
    array_each (device, default_devices)
        if (device->path && !config_has_device(config, device->path) && make_node(rootfs, device, err) < 0)
            return error_context(err, "%s", device->path);
    array_each (link, links)
        if (symlinkat(link->value, rootfs->dev, link->key) < 0 && errno != EEXIST)
            return error_errno(err, "link /dev/%s", link->key);
    return 0;
}

int rootfs_bind_console(struct rootfs *rootfs, int terminal, struct error *err)
{
    if (mknodat(rootfs->dev, "console", S_IFREG | 0600, 0) < 0 && errno != EEXIST)
        return error_errno(err, "create /dev/console");
    auto_close int target = root_open_real(rootfs->dev, "console");
    return target < 0 || mount_bind(terminal, target, 0) < 0 ? error_errno(err, "bind /dev/console") : 0;
}
