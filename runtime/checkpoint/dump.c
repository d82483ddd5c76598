/* Saves a running native container. */
#include <inttypes.h>
#include <linux/magic.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include "libcontainer/net/visit.h"
#include "libcontainer/process/pidfd.h"
#include "libcontainer/rootfs/mount_api.h"
#include "libcontainer/rootfs/mount_table.h"
#include "libcontainer/rootfs/resolve.h"
#include "runtime/checkpoint/checkpoint.h"
#include "runtime/checkpoint/criu.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/path.h"

/* NULL unless it is a pipe or the null device. */
static const char *name_stream(struct arena *arena, int fd)
{
    struct stat status;
    struct statfs system;
    if (fstat(fd, &status) < 0 || fstatfs(fd, &system) < 0)
        return NULL;
    if (system.f_type == PIPEFS_MAGIC)
        return arena_format(arena, "pipe:[%" PRIu64 "]", (uint64_t)status.st_ino);
    if (S_ISCHR(status.st_mode) && status.st_rdev == makedev(1, 3))
        return arena_format(arena, "file[%" PRIx64 ":%" PRIx64 "]", mount_id(fd), (uint64_t)status.st_ino);
    return NULL;
}

struct strings criu_name_streams(struct arena *arena, const struct strings *saved)
{
    struct strings names = {0};
    auto_close int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (size_t i = 0; i < STREAMS; i++) {
        bool stays_null = i < saved->count && !stream_is_pipe(saved->items[i]);
        strings_add(arena, &names, name_stream(arena, stays_null ? null : (int)i));
    }
    return names;
}

/* Whether a mount was made for the container, so that CRIU can make it again, with what it holds. */
static bool is_own(const struct mount_entry *mount, const struct mount_table *host)
{
    list_each (entry, *host)
        if (text_is(entry->device, mount->device))
            return false;
    return text_is_one_of(mount->type, "tmpfs proc sysfs devpts mqueue");
}

static int list_mounts(const struct container *container, struct strings *mounts, struct error *err)
{
    struct arena *arena = container->runtime->arena;
    struct mount_table host = {0}, inside = {0};
    if (mount_table_read(arena, &host, err) < 0 ||
        mount_table_read_at(arena, arena_format(arena, "/proc/%d/mountinfo", container->record.pid), &inside,
                            err) < 0)
        return -1;
    list_each (mount, inside)
        if (!text_is(mount->point, "/") && !is_own(mount, &host))
            strings_add_once(arena, mounts, mount->point);
    return 0;
}

/* CRIU saves init and its descendants. Any other process would end with init, unsaved. */
static int check_one_tree(const struct container *container, struct error *err)
{
    struct arena *arena = container->runtime->arena;
    enum {
        PARENT = 4
    };
    struct pids pids = {0};
    if (cgroup_list(arena, &container->record.cgroup, &pids, err) < 0)
        return -1;
    list_each (pid, pids) {
        pid_t ancestor = *pid;
        while (ancestor > 1 && ancestor != container->record.pid)
            ancestor = process_stat_pid(ancestor, PARENT);
        if (ancestor == 1)
            return error_set(err, "process %d came from an exec, and cannot be saved; end it first", *pid);
    }
    return 0;
}

static bool is_covered(const struct oci_config *config, const struct oci_mount *mount)
{
    for (size_t i = list_index(config->mounts, mount) + 1; i < config->mounts.count; i++)
        if (path_below(mount->destination, config->mounts.items[i].destination))
            return true;
    return false;
}

/*
 * The workload can move a bind by renaming a directory above it. A restore would refuse that, but by then the
 * container would be gone.
 */
static int check_binds_in_place(const struct container *container, const struct oci_config *config,
                                struct error *err)
{
    auto_close int root = open(
        arena_format(container->runtime->arena, "/proc/%d/root", container->record.pid), O_PATH | O_CLOEXEC);
    if (root < 0)
        return error_errno(err, "open the container's root");
    list_each (mount, config->mounts) {
        auto_close int place = root_open(root, mount->destination, 0);
        if (oci_mount_is_bind(mount) && !is_covered(config, mount) && !mount_is_top(place))
            return error_set(
                err,
                "the bind at %.300s has moved, and could not be restored; rename the folder above it back",
                mount->destination);
    }
    return 0;
}

struct dump {
    struct arena *arena;
    const struct checkpoint *checkpoint;
    struct criu criu;
};

static int dump_inside(void *context, struct error *err)
{
    const struct dump *dump = context;
    return criu_perform(dump->arena, dump->criu.criu_dump, dump->checkpoint, DUMP_LOG, err);
}

static int describe(const struct dump *dump, const struct container *container,
                    const struct externals *externals)
{
    const struct criu *criu = &dump->criu;
    const struct cgroup *cgroup = &container->record.cgroup;
    criu->criu_set_pid(container->record.pid);
    criu->criu_set_leave_running(dump->checkpoint->leave_running);
    list_each (point, externals->mounts)
        if (criu->criu_add_ext_mount(*point,
                                     criu_mount_key(dump->arena, list_index(externals->mounts, point))) < 0)
            return -1;
    list_each (name, externals->streams)
        if (!stream_is_pipe(*name) && criu->criu_add_external(*name) < 0)
            return -1;
    return cgroup_is_frozen(cgroup) ? criu->criu_set_freeze_cgroup(cgroup_freezer_folder(cgroup)) : 0;
}

int criu_save(const struct container *container, const struct checkpoint *checkpoint,
              const struct oci_config *config, struct manifest *manifest, struct error *err)
{
    struct dump dump = {container->runtime->arena, .checkpoint = checkpoint};
    struct externals *externals = &manifest->externals;
    /* Write the manifest first, so that nothing is left to fail once CRIU has ended the container. */
    if (check_one_tree(container, err) < 0 || check_binds_in_place(container, config, err) < 0 ||
        list_mounts(container, &externals->mounts, err) < 0 ||
        checkpoint_write_manifest(dump.arena, checkpoint, manifest, err) < 0)
        return -1;

    auto_close int init = container_open_init(container);
    auto_close int network = container_open_network(container, init, err);
    if (network < 0 || criu_begin(dump.arena, &dump.criu, checkpoint, DUMP_LOG, err) < 0)
        return -1;
    if (describe(&dump, container, externals) < 0)
        return error_set(err, "libcriu refused its options");
    return net_visit(network, dump_inside, &dump, err);
}
