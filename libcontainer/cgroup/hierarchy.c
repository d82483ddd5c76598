#include "libcontainer/cgroup/hierarchy.h"

#include <linux/magic.h>
#include <sys/vfs.h>

#include "libcontainer/cgroup/folder.h"
#include "specs/base/path.h"

static bool is_on(const char *path, long file_system)
{
    struct statfs status;
    return statfs(path, &status) == 0 && status.f_type == file_system;
}

bool cgroup_host_is_unified(void)
{
    return is_on(CGROUP_MOUNT, CGROUP2_SUPER_MAGIC);
}

struct hierarchies hierarchies_parse(struct arena *arena, const char *content)
{
    struct hierarchies hierarchies = {0};
    split_each (line, arena, content, '\n') {
        /* NUMBER:CONTROLLERS:PATH, where the path may hold colons too. */
        const char *first = strchr(line, ':');
        const char *second = first ? strchr(first + 1, ':') : NULL;
        if (second)
            *list_add(arena, &hierarchies) = (struct hierarchy){
                .controllers = arena_copy(arena, first + 1, (size_t)(second - first - 1)),
                .current = second + 1,
            };
    }
    return hierarchies;
}

const char *hierarchy_v2_folder_of(struct arena *arena, const char *process)
{
    const char *content = control_read(arena, path_from(arena, "/proc", process), "cgroup");
    struct hierarchies hierarchies = hierarchies_parse(arena, content ? content : "");
    list_each (hierarchy, hierarchies)
        if (!*hierarchy->controllers)
            return path_clean(arena, arena_format(arena, CGROUP_MOUNT "%s", hierarchy->current));
    return "/";
}

void hierarchy_locate(struct arena *arena, struct hierarchy *hierarchy, const struct mount_table *mounts)
{
    struct strings wanted = strings_split(arena, hierarchy->controllers, ',');
    list_each (mount, *mounts) {
        if (!text_is(mount->type, wanted.count ? "cgroup" : "cgroup2") ||
            !path_below(mount->point, CGROUP_MOUNT))
            continue;
        if (wanted.count && !strings_contain(&mount->options, wanted.items[0]))
            continue;
        const char *below = path_below(hierarchy->current, mount->root);
        hierarchy->current = path_clean(arena, below ? below : "/");
        hierarchy->mount = mount->point;
        return;
    }
}

/* Where every distribution mounts it, if it is there. */
static const char *usual_mount(struct arena *arena, const char *controllers)
{
    if (!*controllers)
        return is_on(CGROUP_MOUNT "/unified", CGROUP2_SUPER_MAGIC) ? CGROUP_MOUNT "/unified" : NULL;
    const char *name = text_after(controllers, "name=");
    const char *mount = path_from(arena, CGROUP_MOUNT, name ? name : controllers);
    return is_on(mount, CGROUP_SUPER_MAGIC) ? mount : NULL;
}

int hierarchies_find(struct arena *arena, bool needs_current, struct hierarchies *found, struct error *err)
{
    const char *content = control_read(arena, "/proc/self", "cgroup");
    if (!content)
        return error_set(err, "cannot read /proc/self/cgroup; mount /proc");

    bool is_unified = cgroup_host_is_unified();
    struct mount_table mounts = {0};
    struct hierarchies all = hierarchies_parse(arena, content);
    *found = (struct hierarchies){0};
    list_each (hierarchy, all) {
        bool is_v1 = *hierarchy->controllers;
        if (is_unified && is_v1)
            continue;
        hierarchy->mount = is_unified ? CGROUP_MOUNT : usual_mount(arena, hierarchy->controllers);

        /* mountinfo grows with every container, so it is read only where the usual layout fails. */
        bool is_unusual = is_v1 && !hierarchy->mount;
        if (hierarchy->mount && needs_current)
            is_unusual =
                !cgroup_folder_exists(arena_format(arena, "%s%s", hierarchy->mount, hierarchy->current));
        if (is_unusual) {
            if (!mounts.count && mount_table_read(arena, &mounts, UNREAD_ERROR) < 0)
                return error_set(err, "cannot read /proc/self/mountinfo");
            hierarchy_locate(arena, hierarchy, &mounts);
        }
        if (hierarchy->mount)
            *list_add(arena, found) = *hierarchy;
    }
    return 0;
}
