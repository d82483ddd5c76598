#include "libcontainer/rootfs/procfs.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include "libcontainer/rootfs/mount_api.h"
#include "specs/base/fd.h"

static int mount_fresh(struct error *err)
{
    return mount_new("proc", "proc", &(struct strings){0}, MOUNT_INERT, err);
}

static int open_host(struct error *err)
{
    struct statfs system;
    auto_close int host = open("/proc", O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (host < 0 || fstatfs(host, &system) < 0 || system.f_type != PROC_SUPER_MAGIC)
        return error_set(err, "the host's /proc is not procfs; mount it");
    return fd_take(&host);
}

int procfs_open(struct error *err)
{
    /* A user namespace that does not own its pid namespace may not mount one. */
    int fresh = mount_fresh(err);
    return fresh >= 0 ? fresh : open_host(err);
}

int procfs_cover_host(struct error *err)
{
    auto_close int host = open_host(err);
    auto_close int fresh = host < 0 ? -1 : mount_fresh(err);
    if (fresh < 0)
        return -1;
    return mount_attach(fresh, host) < 0 ? error_errno(err, "mount a private /proc") : 0;
}
