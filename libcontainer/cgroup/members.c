#include "libcontainer/cgroup/members.h"

#include <errno.h>
#include <signal.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "libcontainer/cgroup/folder.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/number.h"

#define PROCS_MAX_BYTES (64 * 1024 * 1024)
#define REMOVE_SECONDS 10
#define MARK_BYTES 64
/* Only the host's root can set a `trusted.` attribute. A rootless workload could forge a `user.` one. */
#define MARK_NAME "trusted.agentrt"

struct walk {
    int (*visit)(struct walk *walk, int parent, const char *name, int folder, struct error *err);
    struct arena *arena;
    struct pids *pids;
};

/* A workload that manages groups of its own can remove one at any moment. */
static bool is_gone(int code)
{
    return code == ENOENT || code == ENODEV;
}

/*
 * Visits the children before their parent. It walks by descriptor, because a workload can nest groups deeper
 * than PATH_MAX allows a path to name.
 */
static int walk_tree(struct walk *walk, int parent, const char *name, struct error *err)
{
    auto_closedir DIR *listing = fd_list(parent, name);
    if (!listing)
        return is_gone(errno) ? 0 : error_errno(err, "open %s", name);
    for (struct dirent *entry; (entry = fd_list_next(listing));)
        if (entry->d_type == DT_DIR && walk_tree(walk, dirfd(listing), entry->d_name, err) < 0)
            return -1;
    return walk->visit(walk, parent, name, dirfd(listing), err) < 0 && !is_gone(err->code) ? -1 : 0;
}

static int collect(struct walk *walk, int parent, const char *name, int folder, struct error *err)
{
    (void)parent, (void)name;
    struct text content;
    /* A threaded group has no list: its processes are in the one of the domain above it. */
    if (file_read(walk->arena, folder, "cgroup.procs", PROCS_MAX_BYTES, &content, err) < 0)
        return err->code == EOPNOTSUPP ? 0 : -1;
    split_each (line, walk->arena, content.bytes, '\n') {
        uint64_t pid;
        if (number_parse(line, INT32_MAX, &pid))
            *list_add(walk->arena, walk->pids) = (pid_t)pid;
    }
    return 0;
}

static int thaw(struct walk *walk, int parent, const char *name, int folder, struct error *err)
{
    (void)walk, (void)parent, (void)name;
    return file_write(folder, "freezer.state", "THAWED", err);
}

static int remove_one(struct walk *walk, int parent, const char *name, int folder, struct error *err)
{
    (void)walk, (void)folder;
    return unlinkat(parent, name, AT_REMOVEDIR) < 0 ? error_errno(err, "remove the cgroup %s", name) : 0;
}

int members_list(struct arena *arena, const char *folder, struct pids *pids, struct error *err)
{
    return walk_tree(&(struct walk){collect, arena, pids}, AT_FDCWD, folder, err);
}

static int list_visible(struct arena *arena, const char *folder, struct pids *pids, struct error *err)
{
    struct pids all = *pids = (struct pids){0};
    if (folder && members_list(arena, folder, &all, err) < 0)
        return -1;
    /*
     * Leave out pid 0, which stands for a process outside our pid namespace. kill(0, ...) would signal our
     * own process group.
     */
    list_each (pid, all)
        if (*pid > 0)
            *list_add(arena, pids) = *pid;
    return 0;
}

/*
 * Every hierarchy lists the same processes. Prefer the freezer's, because freezing keeps that list from
 * changing while we use it.
 */
static const char *main_folder(const struct cgroup *cgroup)
{
    const char *freezer = cgroup_v1_folder(cgroup, "freezer");
    return freezer || cgroup->folders.count == 0 ? freezer : cgroup->folders.items[0].path;
}

/* Where the kernel refuses, the group counts as everyone's who names it. */
void members_claim(const struct cgroup *cgroup)
{
    list_each (folder, cgroup->folders)
        setxattr(folder->path, MARK_NAME, cgroup->mark, strlen(cgroup->mark), 0);
}

static bool is_anothers(const struct cgroup *cgroup, const char *folder)
{
    char mark[MARK_BYTES] = {0};
    return folder && cgroup->mark && getxattr(folder, MARK_NAME, mark, sizeof mark - 1) > 0 &&
           !text_is(mark, cgroup->mark);
}

bool cgroup_is_taken_over(const struct cgroup *cgroup)
{
    return is_anothers(cgroup, main_folder(cgroup));
}

int cgroup_list(struct arena *arena, const struct cgroup *cgroup, struct pids *pids, struct error *err)
{
    return list_visible(arena, cgroup_is_taken_over(cgroup) ? NULL : main_folder(cgroup), pids, err);
}

static int signal_each(const char *folder, int signal, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct pids pids;
    if (list_visible(&arena, folder, &pids, err) < 0)
        return -1;
    int result = 0;
    list_each (pid, pids)
        if (kill(*pid, signal) < 0 && errno != ESRCH)
            result = error_errno(err, "signal process %d", *pid);
    return result;
}

static int signal_folder(const struct cgroup *cgroup, const char *folder, int signal, struct error *err)
{
    struct error other;
    if (!folder || !cgroup_folder_exists(folder) || cgroup_is_taken_over(cgroup))
        return 0;
    if (signal == SIGKILL && cgroup_is_unified(cgroup) &&
        control_write(folder, "cgroup.kill", "1", &other) == 0)
        return 0;

    /* Frozen processes neither fork nor exit, so the list is whole and none of its pids is reused. */
    bool froze = !cgroup_is_frozen(cgroup) && cgroup_freeze(cgroup, true, &other) == 0;
    int result = signal_each(folder, signal, err);

    /* On v1 even SIGKILL waits for the thaw, also in groups that the workload froze itself. */
    struct error *report = result < 0 ? &other : err;
    const char *freezer = cgroup_v1_folder(cgroup, "freezer");
    if (signal == SIGKILL && freezer)
        return walk_tree(&(struct walk){.visit = thaw}, AT_FDCWD, freezer, report) < 0 ? -1 : result;
    return froze && cgroup_freeze(cgroup, false, report) < 0 && !is_gone(report->code) ? -1 : result;
}

int cgroup_signal(const struct cgroup *cgroup, int signal, struct error *err)
{
    return signal_folder(cgroup, main_folder(cgroup), signal, err);
}

int members_remove_folder(const struct cgroup *cgroup, const char *folder, struct error *err)
{
    /* On v1, a relative path can name the same directory in one hierarchy and not in the next. */
    if (is_anothers(cgroup, folder) || rmdir(folder) == 0 || !cgroup_folder_exists(folder))
        return 0;
    unsigned slept = 0;
    do {
        if (signal_folder(cgroup, folder, SIGKILL, err) < 0)
            return -1;
        if (walk_tree(&(struct walk){.visit = remove_one}, AT_FDCWD, folder, err) == 0)
            return 0;
    } while (err->code == EBUSY && cgroup_wait(&slept, REMOVE_SECONDS));
    return -1;
}
