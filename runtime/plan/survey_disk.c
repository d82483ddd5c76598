/* The survey of where writes to the root end up, for limits.disk. */
#include <fcntl.h>

#include "libcontainer/disk/quota.h"
#include "libcontainer/rootfs/mount_table.h"
#include "runtime/plan/survey.h"

/* An overlay shows the times of its upper folder, which tells whether the path still leads there for us. */
static bool is_upper_of(const char *path, const struct stat *root)
{
    struct stat status;
    return *path == '/' && stat(path, &status) == 0 && status.st_ctim.tv_sec == root->st_ctim.tv_sec &&
           status.st_ctim.tv_nsec == root->st_ctim.tv_nsec;
}

int survey_disk(const struct survey *survey, struct facts *facts, struct error *err)
{
    struct statx root;
    struct mount_entry mount;
    if (statx(AT_FDCWD, facts->root.path, 0, STATX_MNT_ID, &root) < 0 ||
        !(root.stx_attributes & STATX_ATTR_MOUNT_ROOT))
        return 0;
    if (mount_table_find(survey->arena, root.stx_mnt_id, &mount, err) < 0)
        return -1;
    struct disk_facts found = {0};
    list_each (option, mount.options) {
        found.upper = text_after(*option, "upperdir=") ? text_after(*option, "upperdir=") : found.upper;
        found.work = text_after(*option, "workdir=") ? text_after(*option, "workdir=") : found.work;
    }
    if (!text_is(mount.type, "overlay") || !found.upper || !is_upper_of(found.upper, &facts->root.status))
        return 0;
    if (found.work && *found.work == '/')
        found.project = quota_project_for(found.upper);
    facts->disk = found;
    return 0;
}
