#include "libcontainer/rootfs/mount_api.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "specs/base/fd.h"

/* The kernel says which option it disliked, and why, in messages on the context. */
static int explain(int context, const char *what, struct error *err)
{
    int code = errno;
    char message[256];
    ssize_t length = read(context, message, sizeof message - 1);
    if (length <= 2)
        return error_code(err, code, "%.200s", what);
    message[length] = '\0';
    return error_code(err, code, "%.200s (%.*s)", what, (int)strcspn(message + 2, "\n"), message + 2);
}

static int configure(int context, const struct strings *data, unsigned command, struct error *err)
{
    auto_arena struct arena arena = {0};
    list_each (option, *data) {
        const char *value = strchr(*option, '=');
        const char *key = value ? arena_copy(&arena, *option, (size_t)(value++ - *option)) : *option;
        if (value && strlen(value) > MOUNT_OPTION_BYTES)
            return error_set(err, "the option \"%.80s\" is longer than the kernel's limit of 255 bytes", key);
        if (syscall(SYS_fsconfig, context, value ? FSCONFIG_SET_STRING : FSCONFIG_SET_FLAG, key, value, 0) <
            0)
            return explain(context, arena_format(&arena, "option \"%s\"", *option), err);
    }
    return syscall(SYS_fsconfig, context, command, NULL, NULL, 0) < 0 ? explain(context, "mount", err) : 0;
}

int mount_new(const char *type, const char *source, const struct strings *data, uint64_t attributes,
              struct error *err)
{
    auto_close int context = (int)syscall(SYS_fsopen, type, FSOPEN_CLOEXEC);
    if (context < 0)
        return error_errno(err, "file system type \"%.80s\"", type);
    if (source && syscall(SYS_fsconfig, context, FSCONFIG_SET_STRING, "source", source, 0) < 0)
        return explain(context, "source", err);
    if (configure(context, data, FSCONFIG_CMD_CREATE, err) < 0)
        return -1;
    int mount = (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, attributes);
    return mount < 0 ? explain(context, "mount", err) : mount;
}

int mount_reconfigure(int mount, const struct strings *data, struct error *err)
{
    auto_close int context = (int)syscall(SYS_fspick, mount, "", FSPICK_CLOEXEC | FSPICK_EMPTY_PATH);
    return context < 0 ? error_errno(err, "remount")
                       : configure(context, data, FSCONFIG_CMD_RECONFIGURE, err);
}

int mount_clone(int source, bool recursive)
{
    return (int)syscall(SYS_open_tree, source, "",
                        OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | (recursive ? AT_RECURSIVE : 0));
}

int mount_change(int mount, struct mount_attr change, bool recursive)
{
    if (!change.attr_set && !change.attr_clr && !change.propagation)
        return 0;
    return (int)syscall(SYS_mount_setattr, mount, "", AT_EMPTY_PATH | (recursive ? AT_RECURSIVE : 0), &change,
                        sizeof change);
}

int mount_map_ids(int mount, int user_namespace, bool recursive)
{
    struct mount_attr change = {.attr_set = MOUNT_ATTR_IDMAP, .userns_fd = (unsigned)user_namespace};
    return mount_change(mount, change, recursive);
}

int mount_attach(int mount, int target)
{
    return (int)syscall(SYS_move_mount, mount, "", target, "",
                        MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH);
}

int mount_bind(int source, int target, uint64_t attributes)
{
    auto_close int mount = mount_clone(source, true);
    if (mount < 0 || mount_change(mount, (struct mount_attr){.attr_set = attributes}, true) < 0)
        return -1;
    return mount_attach(mount, target);
}

uint64_t mount_id(int fd)
{
    struct statx status;
    return statx(fd, "", AT_EMPTY_PATH, STATX_MNT_ID, &status) == 0 ? status.stx_mnt_id : 0;
}

bool mount_is_top(int fd)
{
    struct statx status;
    return statx(fd, "", AT_EMPTY_PATH, 0, &status) == 0 && status.stx_attributes & STATX_ATTR_MOUNT_ROOT;
}
