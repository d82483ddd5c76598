/* Surveys the root and the mounts' sources: what each really is, and which other names it has. */
#include <linux/magic.h>
#include <stdlib.h>
#include <sys/vfs.h>

#include "libcontainer/rootfs/mount_table.h"
#include "runtime/plan/host_paths.h"
#include "runtime/plan/survey.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/path.h"

const struct source_facts *facts_of_source(const struct facts *facts, const char *path)
{
    list_each (source, facts->sources)
        if (text_is(source->path, path))
            return source;
    return NULL;
}

enum folder_content facts_of_folder(const struct facts *facts, const char *path)
{
    list_each (folder, facts->folders)
        if (text_is(folder->path, path))
            return folder->content;
    return FOLDER_MISSING;
}

void survey_way_to(struct arena *arena, const char *path, struct strings *places)
{
    if (path)
        strings_add(arena, places, file_resolve(arena, path, places));
}

/* Adds every place where the host has mounted `inner`, a path within a file system. */
static void add_appearances(struct arena *arena, const struct mount_table *table, const char *device,
                            const char *inner, struct strings *places)
{
    list_each (entry, *table) {
        const char *rest = text_is(entry->device, device) ? path_below(inner, entry->root) : NULL;
        if (rest)
            strings_add_once(arena, places, path_clean(arena, path_from(arena, entry->point, rest)));
    }
}

/* A bind mount on the host gives a file a second name, which resolving links does not reveal. */
static int find_other_names(struct arena *arena, struct mount_table *table, uint64_t own_mount,
                            struct source_facts *facts, struct error *err)
{
    if (table->count == 0 && mount_table_read(arena, table, err) < 0)
        return -1;
    const char *name = facts->names.items[0];
    list_each (entry, *table) {
        const char *rest = path_below(name, entry->point);
        if (entry->id == own_mount && rest)
            add_appearances(arena, table, entry->device,
                            path_clean(arena, path_from(arena, entry->root, rest)), &facts->names);
        if (rest || !path_below(entry->point, name))
            continue;
        add_appearances(arena, table, entry->device, entry->root, &facts->shown);
        facts->is_kernel_interface |=
            text_is_one_of(entry->type, "proc sysfs devtmpfs cgroup cgroup2 debugfs");
    }
    return 0;
}

static int survey_file_system(int fd, struct source_facts *facts, struct error *err)
{
    static const unsigned long kinds[] = {
        PROC_SUPER_MAGIC, SYSFS_MAGIC,      CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC, DEBUGFS_MAGIC,
        TRACEFS_MAGIC,    SECURITYFS_MAGIC, BPF_FS_MAGIC,       NSFS_MAGIC,          DEVPTS_SUPER_MAGIC};
    struct statfs system;
    if (fstatfs(fd, &system) < 0)
        return error_errno(err, "query the file system of %s", facts->path);
    facts->is_in_memory = system.f_type == TMPFS_MAGIC;
    array_each (kind, kinds)
        facts->is_kernel_interface |= (uint32_t)system.f_type == *kind;
    facts->tmpfs_size = system.f_type == TMPFS_MAGIC ? system.f_blocks * (uint64_t)system.f_bsize : 0;
    return 0;
}

static int find_mount(int fd, const char *path, struct statx *status, struct error *err)
{
    if (statx(fd, "", AT_EMPTY_PATH, STATX_MNT_ID, status) < 0)
        return error_errno(err, "find which mount %s is on", path);
    /* Where statx is hidden, the C library makes up an answer from fstat. */
    if (!(status->stx_mask & STATX_MNT_ID))
        return error_set(err, "cannot tell which mount %s is on; let agentrt use the system call statx",
                         path);
    return 0;
}

/* `paths` are separated by spaces. */
static bool is_same_as_any(struct arena *arena, const struct stat *status, const char *paths)
{
    struct stat other;
    split_each (path, arena, paths, ' ')
        if (stat(path, &other) == 0 && file_is_same(status, &other))
            return true;
    return false;
}

/* Returns the descriptor that will be mounted, or -1 if there is none. */
static int name_source(const struct survey *survey, const char *path, struct source_facts *facts)
{
    const struct source *source = sources_open(survey->arena, survey->sources, path, UNREAD_ERROR);
    const char *name = source ? fd_path(survey->arena, source->fd) : NULL;
    facts->path = path;
    strings_add(survey->arena, &facts->names,
                name && *name == '/' ? name : file_resolve(survey->arena, path, &(struct strings){0}));
    if (!source)
        return -1;
    facts->status = source->status;
    /* A file with no name of its own came through /proc/PID/fd. */
    facts->is_kernel_interface = !name || *name != '/';
    return source->fd;
}

static int survey_source(const struct survey *survey, struct host_tables *host, const char *path,
                         const char *checkout, struct facts *all, struct error *err)
{
    if (facts_of_source(all, path))
        return 0;
    struct source_facts *facts = list_add(survey->arena, &all->sources);
    facts->checkout = checkout;
    int fd = name_source(survey, path, facts);
    if (fd < 0)
        return 0;
    struct statx mount;
    if (survey_file_system(fd, facts, err) < 0 || find_mount(fd, path, &mount, err) < 0)
        return -1;
    /* An engine's own file has no other names that matter, unless the engine has mounted something there. */
    if ((!host_path_is_engine_file(all, facts->names.items[0]) ||
         mount.stx_attributes & STATX_ATTR_MOUNT_ROOT) &&
        find_other_names(survey->arena, &host->mounts, mount.stx_mnt_id, facts, err) < 0)
        return -1;
    survey_engine_storage(survey->arena, all, fd, facts);
    if (S_ISSOCK(facts->status.st_mode))
        facts->is_control_socket = is_same_as_any(survey->arena, &facts->status, CONTROL_SOCKETS);
    if (!S_ISDIR(facts->status.st_mode) || facts->is_kernel_interface)
        return 0;
    survey_bound_folder(survey, all, fd, facts);
    if (!host_source_is_engine_file(all, facts))
        survey_listeners(survey->arena, host, mount.stx_mnt_id, facts);
    return 0;
}

static int survey_git_directories(const struct survey *survey, struct host_tables *host, struct facts *all,
                                  struct error *err)
{
    for (size_t i = 0, count = all->sources.count; i < count; i++) {
        const struct source_facts checkout = all->sources.items[i];
        const struct protected_file *git_file = protected_find(&checkout.found, ".git");
        if (!checkout.git_directory || !git_file || facts_of_source(all, checkout.git_directory))
            continue;
        if (survey_source(survey, host, checkout.git_directory, checkout.names.items[0], all, err) < 0)
            return -1;
        struct source_facts *added = &all->sources.items[all->sources.count - 1];
        if (!text_is(added->names.items[0], added->path))
            return error_set(err, "%s was replaced while the container was being made; try again",
                             added->path);
        added->is_submodule = text_is(git_file->target, added->path);
    }
    return 0;
}

int survey_mounts(const struct survey *survey, struct facts *facts, struct error *err)
{
    /* The root comes first, because where it lies tells which directory is the engine's. */
    facts->cgroups_path = survey->config->linux.cgroups_path;
    int root = name_source(survey, survey->config->root.path, &facts->root);

    struct host_tables host = {0};
    list_each (mount, survey->config->mounts) {
        struct strings paths = mount_host_paths(survey->arena, mount);
        list_each (path, paths)
            if (survey_source(survey, &host, *path, NULL, facts, err) < 0)
                return -1;
    }
    if (survey_git_directories(survey, &host, facts, err) < 0)
        return -1;
    survey_across_binds(survey, facts);

    if (root >= 0 && survey_file_system(root, &facts->root, err) < 0)
        return -1;
    if (root >= 0 && is_same_as_any(survey->arena, &facts->root.status, "/"))
        facts->root.names.items[0] = "/";
    survey_docker(survey->arena, facts);
    survey_image(survey, root, facts);
    return 0;
}
