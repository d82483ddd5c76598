#include "runtime/lifecycle/create.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "libcontainer/disk/quota.h"
#include "libcontainer/net/devices.h"
#include "libcontainer/process/command.h"
#include "libcontainer/security/label.h"
#include "runtime/lifecycle/credentials.h"
#include "runtime/lifecycle/follow.h"
#include "runtime/lifecycle/lifecycle.h"
#include "runtime/lifecycle/supervision.h"
#include "runtime/lifecycle/users.h"
#include "runtime/plan/explanation.h"
#include "runtime/plan/survey.h"
#include "runtime/state/id_range.h"
#include "runtime/workspace/copies.h"
#include "specs/base/clock.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/log.h"
#include "specs/base/step.h"

static int read_bundle(struct creation *creation, struct oci_config *config, struct error *err)
{
    struct arena *arena = creation->runtime->arena;
    const char *resolved = file_real_path(arena, creation->bundle);
    if (!resolved)
        return error_errno(err, "--bundle: %s", creation->bundle);
    creation->bundle = resolved;
    if (!creation->given_config)
        return oci_config_load(arena, creation->bundle, config, err);
    *config = *creation->given_config;
    return oci_config_validate(arena, creation->bundle, config, err);
}

static int place_cgroup(struct creation *creation, const struct oci_config *config, struct error *err)
{
    const struct runtime *runtime = creation->runtime;
    struct record *record = &creation->container.record;
    struct cgroup_request request = {creation->request.id, config->linux.cgroups_path, runtime->use_systemd,
                                     runtime->is_rootless};
    creation->launch.rootfs.cgroup = &record->cgroup;
    if (cgroup_plan(runtime->arena, &request, &record->cgroup, err) < 0)
        return -1;
    return rdt_plan(runtime->arena, config->linux.intel_rdt, request.id, &record->rdt, err);
}

int lifecycle_plan(struct creation *creation, struct error *err)
{
    const struct runtime *runtime = creation->runtime;
    struct container *container = &creation->container;
    struct launch *launch = &creation->launch;
    struct oci_config *config = arena_new(runtime->arena, struct oci_config);
    uint64_t began = step_begin();
    creation->began = clock_now();
    *launch = launch_new(runtime->arena, config, &config->process);
    /* The id is checked before the cgroup, or an id in use would be reported as a cgroup in use. */
    if (container_name(runtime, creation->request.id, container, err) < 0 ||
        read_bundle(creation, config, err) < 0 || handover_prepare(&creation->handover, launch, err) < 0 ||
        namespaces_open(config, &launch->namespaces, err) < 0 || container_check_unused(container, err) < 0 ||
        place_cgroup(creation, config, err) < 0)
        return -1;

    struct facts facts;
    creation->request.inherited_fds = launch->inherited_fds;
    const struct survey survey = {
        runtime->arena,           runtime, creation->request, config, &creation->sources, &launch->namespaces,
        &container->record.cgroup};
    if (survey_host(&survey, &facts, err) < 0)
        return -1;
    const struct plan *plan = creation->plan = plan_make(runtime->arena, &facts, *config);
    creation->restored = facts.restored.externals;
    list_each (warning, plan->warnings)
        strings_add(runtime->arena, &creation->warnings, *warning);
    if (supervision_check(container, "create", plan, err) < 0 ||
        (!plan->saved.recording.replay && credentials_check_files(&plan->saved.profile, err) < 0))
        return -1;
    return step_end("read and judge config", 0, began, err);
}

static int record_plan(struct creation *creation, struct error *err)
{
    const struct oci_config *config = &creation->plan->config;
    struct record *record = &creation->container.record;
    record->oci_version = config->oci_version;
    record->bundle = creation->bundle;
    record->rootfs = config->root.path;
    record->created = clock_timestamp(creation->runtime->arena);
    record->annotations = config->annotations;
    record->hooks =
        (struct oci_hooks){.poststart = config->hooks.poststart, .poststop = config->hooks.poststop};
    record->owns_pid_namespace = oci_namespace_is_new(config, "pid");
    record->has_outer_root = creation->plan->launch.outer != NULL;
    creation->launch.state = container_state(&creation->container, STATUS_CREATING);
    return container_save(&creation->container, err);
}

static int become_user(struct creation *creation, struct error *err)
{
    return creation->request.has_no_engine && (creation->users = users_join(&creation->container, err)) < 0
               ? -1
               : 0;
}

static int watch_users(struct creation *creation, struct error *err)
{
    return creation->request.session ? users_watch(&creation->container, err) : 0;
}

static int make_cgroup(struct creation *creation, struct error *err)
{
    struct cgroup *cgroup = &creation->container.record.cgroup;
    if (cgroup->systemd_unit)
        return 0; /* systemd needs a process for that, so spawn_init does it */
    return cgroup_create(creation->runtime->arena, cgroup, &creation->plan->config.linux.resources,
                         &creation->launch.entrance, err);
}

static int save_plan(struct creation *creation, struct error *err)
{
    const struct container *container = &creation->container;
    const struct plan *plan = creation->plan;
    if (container_store(container, SAVED_PLAN_FILE, &saved_plan_shape, &plan->saved, err) < 0 ||
        (plan->manifest.version &&
         container_store(container, MANIFEST_FILE, &manifest_shape, &plan->manifest, err) < 0))
        return -1;
    return explanation_save(container, plan, err);
}

static int log_creation(struct creation *creation, struct error *err)
{
    const struct checkpoint *restored = creation->request.checkpoint;
    if (supervision_record_create(creation, err) < 0)
        return -1;
    return restored ? lifecycle_log_checkpoint(&creation->container, &creation->plan->saved, "restore",
                                               restored, err)
                    : 0;
}

static int claim_id_range(struct creation *creation, struct error *err)
{
    uint32_t first;
    if (!creation->plan->needs_id_range)
        return 0;
    if (id_range_claim(&creation->container, creation->plan->pod, &first, err) < 0)
        return -1;
    creation->plan = plan_with_id_range(creation->plan, first);
    return 0;
}

static int set_quota(struct creation *creation, struct error *err)
{
    const struct saved_plan *saved = &creation->plan->saved;
    const struct saved_disk *disk = &saved->disk;
    if (disk->project && (quota_adopt(disk->work, disk->project, err) < 0 ||
                          quota_adopt(disk->folder, disk->project, err) < 0 ||
                          quota_limit(disk->folder, disk->project, saved->profile.limits.disk, err) < 0))
        return error_context(err, "limits.disk");
    return 0;
}

/* Under SELinux the workload cannot read files that have the label of our state directory. */
static int write_files(struct creation *creation, struct error *err)
{
    const char *label = creation->plan->config.linux.mount_label;
    if (label && label_new_files(label, err) < 0)
        return -1;
    int result = files_write(creation->container.folder, &creation->plan->files, err);
    return label && label_new_files(NULL, err) < 0 ? -1 : result;
}

/* The record comes first, because its time is taken for the moment at which the copies were made. */
static int copy_protected_files(struct creation *creation, struct error *err)
{
    const struct plan *plan = creation->plan;
    if (!plan->workspaces.all.count)
        return 0;
    if (container_store(&creation->container, WORKSPACES_FILE, &workspaces_shape, &plan->workspaces, err) < 0)
        return -1;
    return copies_make(&creation->container, &plan->workspaces, &plan->config, err);
}

static int prepare_restorer(struct creation *creation, struct error *err)
{
    const struct checkpoint *checkpoint = creation->request.checkpoint;
    if (creation->restored.streams.count != STREAMS)
        return error_set(err, "--image-path: %s/" MANIFEST_FILE " is damaged", checkpoint->path);
    creation->launch.extras.restorer =
        criu_restorer(creation->runtime->arena, checkpoint, &creation->restored);
    return 0;
}

/* It is opened for reading and writing, so that init neither blocks in opening it nor sees it end. */
static int make_fifo(int folder, const char *name, int *fd, struct error *err)
{
    if (mkfifoat(folder, name, 0600) < 0 || (*fd = openat(folder, name, O_RDWR | O_CLOEXEC)) < 0)
        return error_errno(err, "create %s", name);
    return 0;
}

static int prepare_init(struct creation *creation, struct error *err)
{
    struct launch *launch = &creation->launch;
    launch->keep_keyring = creation->no_new_keyring;
    launch->extras.output = creation->output;
    launch->admits_rootless_exec = geteuid() != 0 &&
                                   (creation->handover.is_detached || creation->request.has_no_engine) &&
                                   oci_namespace_is_new(&creation->plan->config, "pid");
    if (launch_follow_plan(launch, creation->plan, &creation->container, &creation->sources, err) < 0 ||
        make_fifo(creation->container.folder, START_FIFO, &launch->start_fifo, err) < 0)
        return -1;
    return make_fifo(creation->container.folder, REPORT_FIFO, &launch->report_fifo, err);
}

/* Where this fails, as on NFS, the container can still run, so it is only a warning. */
static int give_volumes(struct creation *creation, struct error *err)
{
    struct arena *arena = creation->runtime->arena;
    list_each (volume, creation->plan->new_volumes) {
        const struct source *source = sources_open(arena, &creation->sources, volume->source, err);
        if (!source)
            return -1;
        if (fchownat(source->fd, "", volume->uid, volume->gid, AT_EMPTY_PATH) < 0)
            strings_add_format(arena, &creation->warnings,
                               "the new volume %s stays root's, and is not writable: %s", volume->source,
                               strerror(errno));
    }
    return 0;
}

static int spawn_init(struct creation *creation, struct error *err)
{
    struct launch *launch = &creation->launch;
    struct cgroup *cgroup = &creation->container.record.cgroup;
    if (launch_spawn(launch, err) < 0 ||
        (cgroup->systemd_unit &&
         cgroup_create_around(cgroup, &creation->plan->config.linux.resources, launch->pid, err) < 0))
        return -1;
    return launch_release(launch, err);
}

static int save_config(struct creation *creation, struct error *err)
{
    return container_save_config(&creation->container, &creation->plan->config, err);
}

static int await_mounts(struct creation *creation, struct error *err)
{
    return launch_await(&creation->launch, MESSAGE_MOUNTED, err);
}

static int restrict_devices(struct creation *creation, struct error *err)
{
    /* An ordinary user can set no such rules, and can reach no device that they could not before. */
    if (creation->runtime->is_rootless)
        return 0;
    struct oci_device_rules rules = rootfs_device_rules(creation->runtime->arena, &creation->plan->config);
    const struct oci_config *outer = creation->launch.extras.outer;
    for (size_t i = 0; outer && i < outer->linux.resources.devices.count; i++)
        *list_add(creation->runtime->arena, &rules) = outer->linux.resources.devices.items[i];
    return cgroup_set_devices(&creation->container.record.cgroup, &rules, err);
}

static int restrict_devices_again(struct creation *creation, struct error *err)
{
    return creation->plan->repeats_device_rules ? restrict_devices(creation, err) : 0;
}

static int join_rdt(struct creation *creation, struct error *err)
{
    const struct rdt *rdt = &creation->container.record.rdt;
    return rdt_create(rdt, creation->plan->config.linux.intel_rdt, err) < 0
               ? -1
               : rdt_add(rdt, creation->launch.pid, err);
}

static int move_interfaces(struct creation *creation, struct error *err)
{
    if (creation->plan->config.linux.net_devices.count == 0)
        return 0;
    auto_close int namespace = launch_open_namespace(&creation->launch, "network", err);
    return namespace < 0 ? -1 : net_devices_move(&creation->plan->config.linux, namespace, err);
}

static int run_hooks(struct creation *creation, struct error *err)
{
    const struct oci_hooks *hooks = &creation->plan->config.hooks;
    /* By the spec, "creating" ends once the environment exists, which is before any hook. */
    struct oci_state state = creation->launch.state;
    state.status = container_status_name(STATUS_CREATED);
    if (hooks_run("prestart", &hooks->prestart, &state, NULL, err) < 0)
        return -1;
    return hooks_run("createRuntime", &hooks->create_runtime, &state, NULL, err);
}

static int await_ready(struct creation *creation, struct error *err)
{
    return launch_proceed(&creation->launch, err) < 0 ? -1
                                                      : launch_await(&creation->launch, MESSAGE_READY, err);
}

static int await_restored(struct creation *creation, struct error *err)
{
    return launch_await_restored(&creation->launch, err);
}

static int record_init(struct creation *creation, struct error *err)
{
    creation->container.record.create_microseconds = (clock_now() - creation->began) / 1000;
    if (container_set_init(&creation->container, creation->launch.pid, err) < 0)
        return -1;
    return container_save(&creation->container, err);
}

static int hand_over(struct creation *creation, struct error *err)
{
    if (handover_finish(&creation->handover, &creation->launch, err) < 0)
        return -1;
    list_each (warning, creation->warnings)
        log_warning("%s", *warning);
    return launch_proceed(&creation->launch, err);
}

/* A step runs if all of its conditions hold. */
enum condition {
    ALWAYS = 0,
    WITH_POLICY = 1, /* in every program but bare-runtime */
    NEW_INIT = 2,
    RESTORED_INIT = 4, /* CRIU brings it back. It exists only late, and does not run until `start` */
};

/* With the state directory claimed. Init's own steps, in libcontainer/launch/init.c, run alongside. */
static const struct create_step {
    const char *label;
    int (*run)(struct creation *creation, struct error *err);
    unsigned conditions;
} create_steps[] = {
    /* First, so that a later sandbox can tell that one which was killed at any point is abandoned. */
    {"become a user", become_user, WITH_POLICY},
    /* Before anything on the host is made, so that `delete` can undo a create that died at any point. */
    {"record plan", record_plan, ALWAYS},
    /* Before any other step can fail, or our teardown could remove a cgroup that another create is taking. */
    {"make cgroup", make_cgroup, ALWAYS},
    {"save plan", save_plan, WITH_POLICY},
    {"log creation", log_creation, WITH_POLICY},
    {"claim id range", claim_id_range, WITH_POLICY},
    {"set quota", set_quota, WITH_POLICY},
    /* These two make the sources of our own mounts, which "plan container" opens. */
    {"write files", write_files, WITH_POLICY},
    {"copy protected files", copy_protected_files, WITH_POLICY},
    {"prepare restore", prepare_restorer, RESTORED_INIT},
    {"plan container", prepare_init, ALWAYS},
    /* Before init, which may make mount points in them. */
    {"give new volumes", give_volumes, WITH_POLICY},
    /* Before init, whose pid namespace may lie within the timer's. */
    {"start timer", supervision_start_timer, WITH_POLICY | NEW_INIT},
    {"start init", spawn_init, ALWAYS},

    /* These three overlap with init, which is busy mounting. */
    {"start supervisor", supervision_supervise, WITH_POLICY | NEW_INIT},
    {"attach network", supervision_attach_network, WITH_POLICY | NEW_INIT},
    {"save config", save_config, ALWAYS},
    {"build file tree", await_mounts, ALWAYS},
    /* After init has made the device nodes, which these rules would forbid. */
    {"restrict devices", restrict_devices, NEW_INIT},
    {"join Intel RDT group", join_rdt, ALWAYS},
    {"move interfaces", move_interfaces, ALWAYS},
    {"run hooks", run_hooks, ALWAYS},
    {"confine init", await_ready, NEW_INIT},
    /* A hook can allow more devices, as NVIDIA's does. The last that runs on the host has now ended. */
    {"restrict devices again", restrict_devices_again, WITH_POLICY | NEW_INIT},

    /* CRIU makes the device nodes again, and only then is there an init to supervise. */
    {"await processes", await_restored, RESTORED_INIT},
    {"restrict devices", restrict_devices, RESTORED_INIT},
    {"start timer", supervision_start_timer, RESTORED_INIT},
    {"start supervisor", supervision_supervise, RESTORED_INIT},
    {"attach network", supervision_attach_network, RESTORED_INIT},

    /* Once the mounts are final, and before the first program runs. */
    {"start watch", supervision_watch_activity, WITH_POLICY | NEW_INIT},
    {"watch init", supervision_watch, WITH_POLICY},
    {"watch users", watch_users, WITH_POLICY},
    /* Until here init ends when we do, so no process can exist that the record does not name. */
    {"record init", record_init, ALWAYS},
    {"hand over", hand_over, ALWAYS},
};

static int carry_out(struct creation *creation, struct error *err)
{
    bool is_restored = creation->request.checkpoint && checkpoint_uses_criu(&creation->plan->saved.profile);
    unsigned holding =
        (creation->runtime->is_bare ? 0 : WITH_POLICY) | (is_restored ? RESTORED_INIT : NEW_INIT);
    if (container_claim(&creation->container, err) < 0)
        return -1;
    array_each (step, create_steps) {
        uint64_t began = step_begin();
        if (!(step->conditions & ~holding) && step_end(step->label, step->run(creation, err), began, err) < 0)
            return -1;
    }
    return 0;
}

int lifecycle_create(struct creation *creation, struct error *err)
{
    creation->timer = -1;
    int result = !creation->plan && lifecycle_plan(creation, err) < 0 ? -1 : carry_out(creation, err);
    if (result < 0)
        launch_find_cause(&creation->launch, err);
    fd_close(&creation->timer);
    sources_close(&creation->sources);
    launch_close(&creation->launch);
    if (result == 0 || creation->container.folder < 0)
        return result;

    struct error cleanup;
    launch_abort(&creation->launch);
    handover_undo(&creation->handover);
    if (lifecycle_destroy(&creation->container, &cleanup) < 0)
        log_warning("%s", cleanup.message);
    return -1;
}
