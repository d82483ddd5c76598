#include "libcontainer/disk/quota.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/dqblk_xfs.h>
#include <linux/fs.h>
#include <linux/openat2.h>
#include <linux/quota.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "libcontainer/disk/walk.h"
#include "specs/base/fd.h"

/* Ours are from here up. Docker and the kubelet count up from small numbers. */
#define FIRST_PROJECT (UINT32_C(1) << 30)
#define QUOTA_BLOCK 512

static int open_folder(const char *folder)
{
    return open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static long control(int folder, unsigned command, uint32_t project, void *argument)
{
    return syscall(SYS_quotactl_fd, folder, QCMD(command, PRJQUOTA), project, argument);
}

uint32_t quota_project_for(const char *path)
{
    auto_close int folder = open_folder(path);
    struct fs_quota_statv state = {.qs_version = FS_QSTATV_VERSION1};
    struct fs_disk_quota usage;
    struct fsxattr attributes;
    struct stat status;
    if (control(folder, Q_XGETQSTATV, 0, &state) < 0 || !(state.qs_flags & FS_QUOTA_PDQ_ENFD) ||
        fstat(folder, &status) < 0 || ioctl(folder, FS_IOC_FSGETXATTR, &attributes) < 0)
        return 0;
    uint32_t project = FIRST_PROJECT + (uint32_t)(status.st_ino % FIRST_PROJECT);
    /* Reading a project's figures takes the same privilege as setting its limit. */
    bool is_known = control(folder, Q_XGETQUOTA, project, &usage) == 0;
    if (!is_known && errno != ENOENT)
        return 0;
    bool is_free = !attributes.fsx_projid && !(is_known && usage.d_icount);
    return is_free || attributes.fsx_projid == project ? project : 0;
}

/* Returns 1 if it was in the project already. */
static int tag(int fd, uint32_t project, bool is_folder)
{
    struct fsxattr attributes;
    if (ioctl(fd, FS_IOC_FSGETXATTR, &attributes) < 0)
        return -1;
    if (attributes.fsx_projid == project)
        return 1;
    attributes.fsx_projid = project;
    attributes.fsx_xflags |= is_folder ? FS_XFLAG_PROJINHERIT : 0;
    return ioctl(fd, FS_IOC_FSSETXATTR, &attributes);
}

int quota_adopt(const char *path, uint32_t project, struct error *err)
{
    auto_close int folder = open_folder(path);
    struct fsxattr attributes;
    if (folder < 0 || ioctl(folder, FS_IOC_FSGETXATTR, &attributes) < 0)
        return error_errno(err, "read the quota project of %s", path);
    if (attributes.fsx_projid == project)
        return 0;

    struct walk walk __attribute__((cleanup(walk_close)));
    walk_begin(&walk, folder);
    for (struct walk_entry entry; walk_next(&walk, &entry);) {
        mode_t mode = entry.status.st_mode;
        if (!S_ISDIR(mode) && !S_ISREG(mode))
            continue; /* only these can be opened, and so given a project */
        auto_close int fd = fd_open(entry.folder, entry.name, O_RDONLY | O_NONBLOCK, RESOLVE_NO_SYMLINKS);
        if (fd < 0 || tag(fd, project, S_ISDIR(mode)) < 0)
            return error_errno(err, "put a file below %s into a quota project", path);
    }
    if (walk.is_incomplete)
        return error_set(err, "%s holds folders that are over %d deep; remove them", path, WALK_DEPTH);
    /* The top comes last, since it says that all is done. */
    return tag(folder, project, true) < 0 ? error_errno(err, "put %s into a quota project", path) : 0;
}

int quota_limit(const char *path, uint32_t project, uint64_t bytes, struct error *err)
{
    auto_close int folder = open_folder(path);
    struct fs_disk_quota limits = {.d_version = FS_DQUOT_VERSION,
                                   .d_flags = FS_PROJ_QUOTA,
                                   .d_fieldmask = FS_DQ_BHARD | FS_DQ_IHARD,
                                   .d_id = project,
                                   .d_blk_hardlimit = bytes / QUOTA_BLOCK,
                                   .d_ino_hardlimit = bytes / SMALLEST_FILE};
    if (folder < 0 || control(folder, Q_XSETQLIM, project, &limits) < 0)
        return error_errno(err, "set the quota of %s", path);
    return 0;
}
