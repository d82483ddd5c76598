/*
 * Restores a native container. The launch's child has built the file tree as an init would, in the
 * container's cgroup and network namespace. Here it gives CRIU that tree's root and binds, and holds the
 * restored processes back until `start`.
 */
#include <sys/prctl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "libcontainer/launch/child.h"
#include "libcontainer/rootfs/filesystem.h"
#include "libcontainer/rootfs/mount_api.h"
#include "libcontainer/rootfs/resolve.h"
#include "runtime/checkpoint/checkpoint.h"
#include "runtime/checkpoint/criu.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/path.h"

#define RESTORE_LOG "restore.log"
#define RESTRICTIONS (ST_RDONLY | ST_NOSUID | ST_NODEV | ST_NOEXEC)

struct restoration {
    struct restorer restorer; /* first, so that `restore` can cast the launch's pointer back */
    const struct checkpoint *checkpoint;
    struct externals saved;
    int null; /* on the runtime's mount, by which the next checkpoint knows it */

    struct launch *launch;
    struct criu criu;
    int staging; /* a tmpfs, in which each mount for CRIU is bound */
    const char *staging_path;
    struct error failure; /* ours, which explains more than the one that CRIU then reports */
    bool has_failed;
};

STEP_TYPE(restore_step, restoration);

static struct restoration *current; /* for libcriu's callback, which has no argument of ours */

static int load_criu(struct restoration *restoration, struct error *err)
{
    return criu_begin(restoration->launch->arena, &restoration->criu, restoration->checkpoint, RESTORE_LOG,
                      err);
}

static int pass_streams(struct restoration *restoration, struct error *err)
{
    const struct strings *names = &restoration->saved.streams;
    for (size_t i = 0; i < STREAMS; i++) {
        const char *name = names->items[i];
        if (strings_contain(&(struct strings){names->items, i, 0}, name))
            continue;
        /* Not close-on-exec: CRIU inherits it. */
        int fd = dup(stream_is_pipe(name) ? (int)i : restoration->null);
        if (fd < 0 || restoration->criu.criu_add_inherit_fd(fd, name) < 0)
            return error_errno(err, "pass on descriptor %zu", i);
    }
    return 0;
}

/*
 * Mounts the staging tmpfs over the root directory, which nothing needs by its path any more. Only this
 * mount namespace sees it.
 */
static int mount_staging(struct restoration *restoration, struct error *err)
{
    struct rootfs *rootfs = &restoration->launch->rootfs;
    if ((restoration->staging = filesystem_new_tmpfs(rootfs, "mode=700 size=1m", 0, err)) < 0)
        return -1;
    if (!(restoration->staging_path = fd_path(rootfs->arena, rootfs->root)) ||
        mount_attach(restoration->staging, rootfs->root) < 0)
        return error_errno(err, "mount");
    return 0;
}

/*
 * Binds `source` in the staging tmpfs. CRIU takes paths, and one in there leads through nothing that the
 * container's files could redirect.
 */
static int stage(struct restoration *restoration, int source, const char *name, const char **path,
                 struct error *err)
{
    struct stat status;
    auto_close int clone = source < 0 || fstat(source, &status) < 0 ? -1 : mount_clone(source, false);
    if (clone < 0)
        return error_errno(err, "open");
    auto_close int place =
        root_create(restoration->staging, name, S_ISDIR(status.st_mode) ? S_IFDIR : S_IFREG, err);
    if (place < 0)
        return -1;
    *path = path_from(restoration->launch->arena, restoration->staging_path, name);
    return mount_attach(clone, place) < 0 ? error_errno(err, "bind") : 0;
}

/* Those of the RESTRICTIONS flags that the descriptor's mount has. */
static unsigned long restrictions(int fd, unsigned long if_unknown)
{
    struct statvfs status;
    return fstatvfs(fd, &status) == 0 ? status.f_flag & RESTRICTIONS : if_unknown;
}

static int pass_mounts(struct restoration *restoration, struct error *err)
{
    const struct criu *criu = &restoration->criu;
    int root = restoration->launch->rootfs.root;
    const char *path;
    list_each (point, restoration->saved.mounts) {
        const char *key =
            criu_mount_key(restoration->launch->arena, list_index(restoration->saved.mounts, point));
        auto_close int source = root_open_real(root, *point);
        /*
         * Renaming a directory above a mask moves the mask. We would then give CRIU the hidden file in its
         * place.
         */
        if (source >= 0 && !mount_is_top(source) && !(restrictions(source, 0) & ST_RDONLY))
            return error_set(err,
                             "the checkpoint has a mount at %.300s, and the config has none; "
                             "take a checkpoint with the folders above it under their first names",
                             text_printable(restoration->launch->arena, *point));
        if (stage(restoration, source, key, &path, err) < 0)
            return error_context(err, "the checkpoint has a mount at %s", *point);
        if (criu->criu_add_ext_mount(key, path) < 0)
            return error_set(err, "libcriu refused its options");
    }
    /* CRIU 3.17's newer mount code fails if two binds receive mounts from one directory of the host's. */
    criu->criu_set_mntns_compat_mode(true);
    if (stage(restoration, root, "root", &path, err) < 0)
        return error_context(err, "root.path");
    return criu->criu_set_root(path) < 0 ? error_set(err, "libcriu refused its options") : 0;
}

/* CRIU 3.17 does not save no_new_privs. So set it here, and the restored processes inherit it. */
static int forbid_new_privileges(struct restoration *restoration, struct error *err)
{
    (void)restoration;
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ? error_errno(err, "prctl") : 0;
}

static int check_places(const struct launch *launch, int restored_root, const struct strings *places,
                        struct error *err)
{
    list_each (place, *places) {
        auto_close int wanted = root_open(launch->rootfs.root, *place, 0);
        if (wanted < 0 || !mount_is_top(wanted))
            continue;
        auto_close int found = root_open(restored_root, *place, 0);
        if (found < 0 || !mount_is_top(found) || restrictions(wanted, RESTRICTIONS) & ~restrictions(found, 0))
            return error_set(err,
                             "the checkpoint protects %.300s less than the config does; "
                             "it was made or moved after the container started, so undo that",
                             text_printable(launch->arena, *place));
    }
    return 0;
}

/*
 * CRIU restores the mounts as they were saved. Check them against the tree that we built from today's config.
 */
static int check_tree(const struct restoration *restoration, pid_t init, struct error *err)
{
    const struct launch *launch = restoration->launch;
    const struct strings *lists[] = {&restoration->saved.mounts, &launch->config->linux.masked_paths,
                                     &launch->config->linux.readonly_paths};
    auto_close int root = open(arena_format(launch->arena, "/proc/%d/root", init), O_PATH | O_CLOEXEC);
    if (root < 0)
        return error_errno(err, "open the restored root");
    array_each (places, lists)
        if (check_places(launch, root, *places, err) < 0)
            return -1;
    return 0;
}

/*
 * Waits for `start` at "post-restore". No restored process has run by then, and it is the last notice at
 * which a failure still makes CRIU kill them.
 */
static int hold_back(char *action, void *notice)
{
    if (!text_is(action, "post-restore"))
        return 0;
    pid_t init = current->criu.criu_notify_pid(notice);
    current->has_failed = check_tree(current, init, &current->failure) < 0 ||
                          child_stand_in(current->launch, init, &current->failure) < 0;
    return current->has_failed ? -1 : 0;
}

static int run_criu(struct restoration *restoration, struct error *err)
{
    current = restoration;
    restoration->criu.criu_set_notify_cb(hold_back);
    int result = criu_perform(restoration->launch->arena, restoration->criu.criu_restore_child,
                              restoration->checkpoint, RESTORE_LOG, err);
    if (restoration->has_failed)
        *err = restoration->failure;
    return result;
}

static const struct restore_step restore_steps[] = {
    {"load CRIU", load_criu},
    {"pass on stdio", pass_streams},
    {"make a tmpfs", mount_staging},
    {"pass on mounts", pass_mounts},
    {"forbid new privileges", forbid_new_privileges},
    {"run CRIU", run_criu},
};

static int restore(struct launch *launch, struct error *err)
{
    struct restoration *restoration = (struct restoration *)launch->extras.restorer;
    restoration->launch = launch;
    return steps_run(restore_steps, restoration, err);
}

struct restorer *criu_restorer(struct arena *arena, const struct checkpoint *checkpoint,
                               const struct externals *saved)
{
    struct restoration *restoration = arena_new(arena, struct restoration);
    *restoration = (struct restoration){
        {restore}, checkpoint, .saved = *saved, .null = open("/dev/null", O_RDWR | O_CLOEXEC)};
    return &restoration->restorer;
}
