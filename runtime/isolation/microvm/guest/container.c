/* Create and exec without a state directory: the machine holds one container and ends with it. */
#include "runtime/isolation/microvm/guest/container.h"

#include <errno.h>

#include "libcontainer/ns/sysctl.h"
#include "libcontainer/process/pidfd.h"
#include "libcontainer/rootfs/resolve.h"
#include "runtime/isolation/microvm/guest/guest.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/step.h"

#define RECORD "/container.json"

struct record {
    struct cgroup cgroup;
    int32_t pid;
};

static const struct shape record_shape =
    OBJECT_SHAPE(struct record, FIELD(struct record, cgroup, "cgroup", &cgroup_shape, 0),
                 FIELD(struct record, pid, "pid", &int32_shape, 0));

struct start {
    struct arena *arena;
    struct job *job;
    struct launch *launch;
    struct record record;
    struct sources sources;
};

STEP_TYPE(start_step, start);

/*
 * The image's symlinks count from the shared tree. Opening a directory there also mounts it, if the host has.
 */
static int find_sources(struct start *start, struct error *err)
{
    struct oci_config *config = &start->job->config;
    auto_close int tree = open(SHARED_TREE, O_PATH | O_CLOEXEC);
    config->root.path = SHARED_TREE;
    for (size_t i = config->mounts.count; i-- > 0;) {
        struct oci_mount *mount = &config->mounts.items[i];
        if (!oci_mount_is_bind(mount))
            continue;
        auto_close int source = root_open(tree, mount->source, O_DIRECTORY);
        if (source < 0 && errno == ENOTDIR)
            source = root_open(tree, mount->source, 0);
        /* A later mount covers it, or it is out of the user's reach anyway. */
        if (source < 0 && (errno == ENOENT || errno == EACCES))
            list_remove(&config->mounts, i);
        else if (source < 0 || !(mount->source = fd_path(start->arena, source)))
            return error_errno(err, "%s", mount->destination);
    }
    return 0;
}

/*
 * The whole virtual machine belongs to the container, so its sysctls are set directly, without the check for
 * a namespace.
 */
static int set_sysctls(struct start *start, struct error *err)
{
    struct string_map settings = start->job->config.linux.sysctl;
    start->job->config.linux.sysctl.count = 0;
    return sysctl_apply(&settings, err);
}

static int make_cgroup(struct start *start, struct error *err)
{
    struct cgroup *cgroup = &start->record.cgroup;
    start->launch->rootfs.cgroup = cgroup;
    if (cgroup_plan(start->arena, &(struct cgroup_request){.id = "workload", .path = "/workload"}, cgroup,
                    err) < 0)
        return -1;
    return cgroup_create(start->arena, cgroup, &start->job->config.linux.resources, &start->launch->entrance,
                         err);
}

static int plan_init(struct start *start, struct error *err)
{
    start->launch->rootfs.extras.root_attributes = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV;
    start->launch->rootfs.extras.has_plain_sources = true;
    return launch_plan_init(start->launch, &start->sources, -1, err);
}

static int plan_exec(struct start *start, struct error *err)
{
    struct launch *launch = start->launch;
    if (shape_load(start->arena, &record_shape, AT_FDCWD, RECORD, &start->record, err) < 0)
        return -1;
    launch->init_pid = start->record.pid;
    if ((launch->init_pidfd = process_open(launch->init_pid)) < 0)
        return error_set(err, "container not running");
    if (cgroup_open_entrance(start->arena, &start->record.cgroup, NULL, launch->init_pid, &launch->entrance,
                             err) < 0)
        return -1;
    return launch_plan_exec(launch, -1, err);
}

static int spawn(struct start *start, struct error *err)
{
    struct launch *launch = start->launch;
    list_each (filter, start->job->filters) {
        struct seccomp_filter *own = list_add(start->arena, &launch->filters);
        own->flags = filter->flags;
        list_each (instruction, filter->instructions)
            memcpy(list_add(start->arena, &own->program), instruction, sizeof *instruction);
    }
    return launch_spawn(launch, err) < 0 ? -1 : launch_release(launch, err);
}

static int await_mounts(struct start *start, struct error *err)
{
    struct oci_device_rules rules = rootfs_device_rules(start->arena, &start->job->config);
    if (launch_await(start->launch, MESSAGE_MOUNTED, err) < 0 ||
        cgroup_set_devices(&start->record.cgroup, &rules, err) < 0)
        return -1;
    return launch_proceed(start->launch, err);
}

static int save_record(struct start *start, struct error *err)
{
    start->record.pid = start->launch->pid;
    struct text text = shape_format(start->arena, &record_shape, &start->record, JSON_ONE_LINE);
    return file_replace(AT_FDCWD, RECORD, text.bytes, text.length, 0600, err);
}

static const struct start_step init_steps[] = {
    {"find mounts", find_sources}, {"set sysctls", set_sysctls}, {"make cgroup", make_cgroup},
    {"plan container", plan_init}, {"start init", spawn},        {"build file tree", await_mounts},
    {"record init", save_record},
};

static const struct start_step exec_steps[] = {{"plan process", plan_exec}, {"start process", spawn}};

int guest_launch(struct arena *arena, struct job *job, bool is_init, struct launch *launch, struct error *err)
{
    *launch = launch_new(arena, &job->config, &job->config.process);
    launch->extras.wrapper = job->wrapper;
    launch->extras.use_landlock = true;
    struct start start = {.arena = arena, .job = job, .launch = launch};
    int result = is_init ? steps_run(init_steps, &start, err) : steps_run(exec_steps, &start, err);
    if (result < 0)
        error_prepend(err, "in the microVM");
    else if (launch_await(launch, MESSAGE_READY, err) < 0)
        result = -1;
    sources_close(&start.sources);
    launch->rootfs.cgroup = NULL;
    return result;
}
