#include "libcontainer/cgroup/delegation.h"

#include <unistd.h>

#include "libcontainer/cgroup/folder.h"
#include "specs/base/file.h"
#include "specs/base/log.h"
#include "specs/base/path.h"

bool delegation_has(const char *folder, const char *controller)
{
    auto_arena struct arena arena = {0};
    const char *controllers = control_read(&arena, folder, "cgroup.controllers");
    return controllers && text_is_one_of(controller, controllers);
}

/*
 * A group with processes of its own must not hand controllers down. The kernel refuses most, but takes
 * cpu and pids as a switch to threaded mode, after which no child can hold a process. Only the
 * true root, which has no cgroup.type, is exempt.
 */
static bool can_hand_down(struct arena *arena, const char *folder)
{
    if (faccessat(AT_FDCWD, path_from(arena, folder, "cgroup.subtree_control"), W_OK, AT_EACCESS) < 0)
        return false;
    return !control_read(arena, folder, "cgroup.type") ||
           text_is(control_read(arena, folder, "cgroup.procs"), "");
}

bool delegation_is_possible(const char *folder, const char *controller)
{
    auto_arena struct arena arena = {0};
    while (!delegation_has(folder, controller)) {
        if (text_is_empty(path_below(folder, CGROUP_MOUNT)))
            return false;
        folder = path_parent(&arena, folder);
        if (cgroup_folder_exists(folder) && !can_hand_down(&arena, folder))
            return false;
    }
    return true;
}

/* Returns the controllers that the directory has afterwards. */
static const char *enable(struct arena *arena, const char *folder, const char *all)
{
    const char *present = control_read(arena, folder, "cgroup.controllers");
    if (!present || text_is(present, all) || text_is_empty(path_below(folder, CGROUP_MOUNT)))
        return present;

    const char *parent = path_parent(arena, folder);
    const char *offered = enable(arena, parent, all);
    if (!offered || !can_hand_down(arena, parent))
        return present;
    split_each (controller, arena, offered, ' ') {
        struct error err;
        if (!text_is_one_of(controller, present) &&
            control_write(parent, "cgroup.subtree_control", arena_format(arena, "+%s", controller), &err) < 0)
            log_debug("%s", err.message);
    }
    return control_read(arena, folder, "cgroup.controllers");
}

void delegation_enable(const char *folder)
{
    auto_arena struct arena arena = {0};
    enable(&arena, folder, control_read(&arena, CGROUP_MOUNT, "cgroup.controllers"));
}

/*
 * Fill in every ancestor whose value is empty, not only those that we created: another `create` may have made
 * the same parent and not filled it in yet.
 */
static int inherit(struct arena *arena, const char *folder, const char *file, const char **value,
                   struct error *err)
{
    *value = control_read(arena, folder, file);
    if (!*value)
        return error_set(err, "cannot read %s/%s", folder, file);
    if (**value)
        return 0;
    if (inherit(arena, path_parent(arena, folder), file, value, err) < 0)
        return -1;
    return control_write(folder, file, *value, err);
}

int delegation_fill_cpuset(const char *folder, struct error *err)
{
    auto_arena struct arena arena = {0};
    const char *value;
    if (inherit(&arena, folder, "cpuset.cpus", &value, err) < 0)
        return -1;
    return inherit(&arena, folder, "cpuset.mems", &value, err);
}
