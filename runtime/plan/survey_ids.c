/* The part of the survey that `"user": "same-ids"` needs: what can be idmapped, and what uid 0 owns. */
#include <ctype.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

#include "libcontainer/rootfs/mount_api.h"
#include "runtime/plan/harden.h"
#include "runtime/plan/survey.h"
#include "specs/base/fd.h"

bool survey_is_privileged_program(struct arena *arena, int fd)
{
    struct stat status;
    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return false;
    return status.st_mode & (S_ISUID | S_ISGID) ||
           (status.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH) &&
            getxattr(arena_format(arena, "/proc/self/fd/%d", fd), "security.capability", NULL, 0) > 0);
}

int survey_trial_namespace(struct error *err)
{
    struct oci_id_mappings range = {&(struct oci_id_mapping){0, FIRST_ID_RANGE, ID_RANGE_SIZE}, 1, 0};
    return user_namespace_make(&(struct id_maps){range, range}, err);
}

/* The clone is never attached, so nothing sees the trial. */
static bool can_be_idmapped(int fd, int user_namespace, bool recursive)
{
    auto_close int clone = mount_clone(fd, recursive);
    return clone >= 0 && mount_map_ids(clone, user_namespace, recursive) == 0;
}

static int descriptor_of(const struct survey *survey, const struct source_facts *facts)
{
    const struct source *source = sources_open(survey->arena, survey->sources, facts->path, UNREAD_ERROR);
    return source ? source->fd : -1;
}

/* Every procfs shows the same entries beside the processes, and shares their modes with the others. */
static int survey_proc(struct arena *arena, struct proc_facts *facts, struct error *err)
{
    auto_closedir DIR *listing = fd_list(AT_FDCWD, "/proc");
    if (!listing)
        return error_errno(err, "list /proc");
    for (struct dirent *entry; (entry = fd_list_next(listing));) {
        struct stat status;
        if (isdigit((unsigned char)entry->d_name[0]) ||
            fstatat(dirfd(listing), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
            S_ISLNK(status.st_mode))
            continue;
        strings_add_format(arena, status.st_mode & S_IROTH ? &facts->public_entries : &facts->private_entries,
                           "/proc/%s", entry->d_name);
    }
    return 0;
}

int survey_ids(const struct survey *survey, struct facts *facts, struct error *err)
{
    if (facts->is_rootless)
        return 0;
    auto_close int user_namespace = survey_trial_namespace(err);
    if (user_namespace < 0)
        return -1;

    int root = descriptor_of(survey, &facts->root);
    facts->root.lacks_idmap = root >= 0 && !can_be_idmapped(root, user_namespace, false);
    facts->root.is_open_to_all = !survey_is_closed_to_host_users(survey->arena, facts->root.names.items[0]);
    list_each (source, facts->sources) {
        struct statfs system;
        int fd = descriptor_of(survey, source);
        if (fd < 0)
            continue;
        source->is_open_to_all = !survey_is_closed_to_host_users(survey->arena, source->names.items[0]);
        source->lacks_idmap = !can_be_idmapped(fd, user_namespace, true);
        source->is_mounted_volume =
            mount_is_top(fd) && (fstatfs(fd, &system) < 0 || system.f_type != TMPFS_MAGIC);
        source->is_privileged_program = survey_is_privileged_program(survey->arena, fd);
    }
    return choose_ids(survey->arena, facts, survey->config) == IDS_HOST
               ? survey_proc(survey->arena, &facts->proc, err)
               : 0;
}
