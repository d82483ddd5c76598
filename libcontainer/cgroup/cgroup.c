/* The life of a group: made, changed, removed. */
#include "libcontainer/cgroup/cgroup.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "libcontainer/cgroup/delegation.h"
#include "libcontainer/cgroup/folder.h"
#include "libcontainer/cgroup/limits.h"
#include "libcontainer/cgroup/members.h"
#include "libcontainer/cgroup/systemd.h"
#include "specs/base/number.h"
#include "specs/base/path.h"

static int make_folder(struct arena *arena, const char *path, struct error *err)
{
    if (mkdir(path, 0755) == 0 || errno == EEXIST)
        return 0;
    if (errno == ENOENT) {
        if (make_folder(arena, path_parent(arena, path), err) < 0)
            return -1;
        if (mkdir(path, 0755) == 0 || errno == EEXIST)
            return 0;
    }
    return error_errno(err, "create the cgroup %s", path);
}

static int make_folders(struct arena *arena, const struct cgroup *cgroup, struct error *err)
{
    list_each (folder, cgroup->folders)
        if (make_folder(arena, folder->path, err) < 0)
            return -1;
    if (cgroup_is_unified(cgroup))
        delegation_enable(cgroup_v2_folder(cgroup));
    const char *cpuset = cgroup_v1_folder(cgroup, "cpuset");
    return cpuset ? delegation_fill_cpuset(cpuset, err) : 0;
}

/*
 * cgroup_plan found the group empty, but so may another create have. Each locks the entrance and looks again.
 * The winner keeps the locks until its init is inside, so a later one finds either a lock or a process.
 */
static bool win_entrance(struct arena *arena, const struct cgroup *cgroup,
                         const struct cgroup_entrance *entrance)
{
    list_each (tasks, entrance->tasks)
        if (flock(*tasks, LOCK_EX | LOCK_NB) < 0)
            return false;
    if (entrance->unified >= 0 && flock(entrance->unified, LOCK_EX | LOCK_NB) < 0)
        return false;
    /* An init enters every hierarchy before its locks go, so one of them tells. */
    return !cgroup->folders.count ||
           text_is_empty(control_read(arena, cgroup->folders.items[0].path, "cgroup.procs"));
}

static int give_up(struct cgroup *cgroup, struct error *err)
{
    const char *name = cgroup->systemd_unit ? cgroup->systemd_unit : "the cgroup";
    *cgroup = (struct cgroup){0};
    return error_set(
        err,
        "linux.cgroupsPath: another container has just taken %s; give each container a cgroup of its own",
        name);
}

int cgroup_create(struct arena *arena, struct cgroup *cgroup, const struct oci_resources *resources,
                  struct cgroup_entrance *entrance, struct error *err)
{
    struct limits limits;
    if (make_folders(arena, cgroup, err) < 0 ||
        cgroup_open_entrance(arena, cgroup, NULL, 0, entrance, err) < 0)
        return -1;
    if (!win_entrance(arena, cgroup, entrance))
        return give_up(cgroup, err);
    members_claim(cgroup);
    return limits_plan(arena, resources, cgroup_is_unified(cgroup), &limits, err) < 0
               ? -1
               : limits_apply(cgroup, &limits, err);
}

int cgroup_create_around(struct cgroup *cgroup, const struct oci_resources *resources, pid_t pid,
                         struct error *err)
{
    auto_arena struct arena arena = {0};
    struct limits limits;
    if (limits_plan(&arena, resources, cgroup_is_unified(cgroup), &limits, err) < 0)
        return -1;
    /* Here it is systemd that settles a race, since it starts a unit of one name only once. */
    if (systemd_start(cgroup, &limits, pid, err) < 0)
        return err->code == EEXIST ? give_up(cgroup, err) : -1;

    /* On v1, systemd leaves the hierarchies that it does not know to us. */
    if (!cgroup_is_unified(cgroup)) {
        if (make_folders(&arena, cgroup, err) < 0)
            return -1;
        list_each (folder, cgroup->folders)
            if (control_write(folder->path, "cgroup.procs", arena_format(&arena, "%d", pid), err) < 0)
                return -1;
    }
    members_claim(cgroup);
    return limits_apply(cgroup, &limits, err);
}

/* Some limits are set as a pair, of which an update may name one half. The other is what the kernel has. */
static void complete_pairs(struct arena *arena, const struct cgroup *cgroup, struct oci_resources *resources)
{
    bool is_unified = cgroup_is_unified(cgroup);
    struct oci_memory *memory = &resources->memory;
    uint64_t limit;
    if (is_unified && memory->swap.is_set && !memory->limit.is_set &&
        control_read_number(cgroup_v2_folder(cgroup), "memory.max", &limit))
        memory->limit = (struct optional_int){true, (int64_t)limit};

    struct oci_cpu *cpu = &resources->cpu;
    if (cpu->quota.is_set == cpu->period.is_set)
        return;
    const char *folder = cgroup_folder_of(cgroup, "cpu");
    const char *quota = control_read(arena, folder, is_unified ? "cpu.max" : "cpu.cfs_quota_us");
    const char *period = is_unified ? quota : control_read(arena, folder, "cpu.cfs_period_us");
    if (!quota || !period)
        return;
    if (cpu->quota.is_set) {
        const char *space = strchr(period, ' ');
        cpu->period.is_set = number_parse(space ? space + 1 : period, UINT64_MAX, &cpu->period.value);
    } else {
        cpu->quota.is_set = true;
        if (!number_parse_signed(arena_copy(arena, quota, strcspn(quota, " ")), 0, INT64_MAX,
                                 &cpu->quota.value))
            cpu->quota.value = -1;
    }
}

/*
 * cgroup v1 refuses a memory limit below the current usage. v2 accepts it and kills processes to meet it, so
 * memory.checkBeforeUpdate asks us to refuse it there too.
 */
static int check_memory_usage(const struct cgroup *cgroup, const struct oci_memory *memory, struct error *err)
{
    uint64_t usage;
    if (memory->check_before_update.value && memory->limit.is_set && cgroup_is_unified(cgroup) &&
        control_read_number(cgroup_v2_folder(cgroup), "memory.current", &usage) &&
        (uint64_t)memory->limit.value < usage)
        return error_set(err,
                         "linux.resources.memory.limit: %" PRId64 " is below the %" PRIu64 " bytes in use",
                         memory->limit.value, usage);
    return 0;
}

static int change_limits(const struct cgroup *cgroup, const struct limits *limits, struct error *err)
{
    /*
     * Write to the kernel first. systemd accepts values that the kernel refuses, and would keep them in the
     * unit.
     */
    if (limits_apply(cgroup, limits, err) < 0)
        return -1;
    if (!cgroup->systemd_unit)
        return 0;
    /*
     * Then write to the kernel once more, because systemd has just replaced our CPU quota with a rounded one.
     */
    return systemd_set_limits(cgroup, limits, err) < 0 ? -1 : limits_apply(cgroup, limits, err);
}

int cgroup_update(const struct cgroup *cgroup, const struct oci_resources *resources, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct oci_resources complete = *resources;
    complete_pairs(&arena, cgroup, &complete);

    struct limits limits;
    if (check_memory_usage(cgroup, &resources->memory, err) < 0 ||
        limits_plan(&arena, &complete, cgroup_is_unified(cgroup), &limits, err) < 0)
        return -1;
    struct limits before = limits_read_back(cgroup, &limits);
    if (change_limits(cgroup, &limits, err) == 0)
        return 0;
    /*
     * Undo a partial update. It could leave limits that policy would have refused, such as a shorter CPU
     * period with the old quota.
     */
    limits_restore(cgroup, &before);
    return -1;
}

int cgroup_destroy(const struct cgroup *cgroup, struct error *err)
{
    /*
     * If a later container has taken over the unit, leave all of it alone. systemd may have recreated some of
     * its directories, which then lack that container's mark.
     */
    if (cgroup->systemd_unit && cgroup_is_taken_over(cgroup))
        return 0;

    /*
     * If none of our directories exists, a unit of this name is either gone or someone else's, and we must
     * not stop it.
     */
    bool has_unit = false;
    if (cgroup->systemd_unit)
        list_each (folder, cgroup->folders)
            has_unit |= cgroup_folder_exists(folder->path);

    /*
     * Kill the processes before stopping the unit. systemd would send SIGTERM and then wait for its timeout.
     */
    int result = 0;
    struct error later;
    list_each (folder, cgroup->folders)
        if (members_remove_folder(cgroup, folder->path, result < 0 ? &later : err) < 0)
            result = -1;
    return result == 0 && has_unit ? systemd_stop(cgroup, err) : result;
}
