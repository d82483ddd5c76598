/*
 * How a new process gets into a group. Moving one by its pid takes a global lock that can wait for an
 * RCU grace period. Neither CLONE_INTO_CGROUP nor a thread that writes 0 to `tasks` does.
 */

#include "libcontainer/cgroup/folder.h"
#include "libcontainer/cgroup/hierarchy.h"
#include "libcontainer/cgroup/systemd.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/path.h"

/* Points the directories that one --cgroup value names at the subgroup. */
static int choose_subgroup(struct arena *arena, const struct cgroup *cgroup, const char *value,
                           const char **paths, struct error *err)
{
    const char *colon = strchr(value, ':');
    const char *subgroup = colon ? colon + 1 : value;
    if (cgroup_check_path(subgroup, err) < 0)
        return -1;
    if (cgroup->folders.count == 0)
        return error_set(err, "the container has no cgroup");

    struct strings named = {0};
    split_each (controller, arena, arena_copy(arena, value, colon ? (size_t)(colon - value) : 0), ',') {
        const char *folder = cgroup_v1_folder(cgroup, controller);
        if (!folder)
            return error_set(err, "the container has no cgroup v1 controller \"%.80s\"", controller);
        strings_add(arena, &named, folder);
    }
    list_each (folder, cgroup->folders)
        if (named.count == 0 || strings_contain(&named, folder->path))
            paths[list_index(cgroup->folders, folder)] =
                path_clean(arena, arena_format(arena, "%s/%s", folder->path, subgroup));
    return 0;
}

/*
 * A v2 group that has enabled controllers for its children cannot hold processes itself, as happens when the
 * container runs systemd. The new process then joins the group that init has moved to.
 */
static const char *follow_init(struct arena *arena, const char *folder, pid_t init)
{
    if (text_is_empty(control_read(arena, folder, "cgroup.subtree_control")))
        return folder;
    const char *path = hierarchy_v2_folder_of(arena, arena_format(arena, "%d", init));
    /* Wherever init has gone, the new process stays under the container's limits. */
    return path_below(path, folder) ? path : folder;
}

int cgroup_open_entrance(struct arena *arena, const struct cgroup *cgroup, const struct strings *subgroups,
                         pid_t init, struct cgroup_entrance *entrance, struct error *err)
{
    *entrance = (struct cgroup_entrance){.unified = -1};
    const char **paths = arena_alloc(arena, cgroup->folders.count, sizeof *paths);
    if (subgroups)
        list_each (value, *subgroups)
            if (choose_subgroup(arena, cgroup, *value, paths, err) < 0)
                return error_context(err, "--cgroup");
    if (init && cgroup->systemd_user_bus && systemd_join_manager(cgroup, err) < 0)
        return -1;

    list_each (folder, cgroup->folders) {
        const char *path = paths[list_index(cgroup->folders, folder)];
        if (!path)
            path = init && cgroup_is_unified(cgroup) ? follow_init(arena, folder->path, init) : folder->path;
        int fd;
        if (*folder->controllers)
            fd = *list_add(arena, &entrance->tasks) =
                open(path_from(arena, path, "tasks"), O_WRONLY | O_CLOEXEC);
        else
            fd = entrance->unified = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (fd < 0) {
            cgroup_close_entrance(entrance);
            return error_errno(err, "open the cgroup %s", path);
        }
    }
    return 0;
}

int cgroup_enter(const struct cgroup_entrance *entrance, struct error *err)
{
    list_each (tasks, entrance->tasks)
        if (fd_write_all(*tasks, "0", 1) < 0)
            return error_errno(err, "join the cgroup");
    return 0;
}

void cgroup_close_entrance(struct cgroup_entrance *entrance)
{
    fd_close(&entrance->unified);
    list_each (tasks, entrance->tasks)
        fd_close(tasks);
    *entrance = (struct cgroup_entrance){.unified = -1};
}
