#include "runtime/lifecycle/create.h"

#include <limits.h>
#include <stdlib.h>

#include "libcontainer/net/devices.h"
#include "libcontainer/process/command.h"
#include "runtime/lifecycle/guard.h"
#include "runtime/lifecycle/lifecycle.h"
#include "specs/base/clock.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/log.h"
#include "specs/base/step.h"

STEP_TYPE(create_step, creation);

static int read_bundle(struct creation *creation, struct error *err)
{
    struct arena *arena = creation->runtime->arena;
    char resolved[PATH_MAX];
    if (!realpath(creation->bundle, resolved))
        return error_errno(err, "--bundle: %s", creation->bundle);
    creation->bundle = arena_string(arena, resolved);
    if (creation->has_config ? oci_config_validate(arena, creation->bundle, &creation->config, err) < 0
                             : oci_config_load(arena, creation->bundle, &creation->config, err) < 0)
        return -1;
    creation->launch.keep_keyring = creation->no_new_keyring;
    creation->launch.rootfs.extras.no_pivot = creation->no_pivot;
    if (handover_prepare(&creation->handover, &creation->launch, err) < 0)
        return -1;
    return namespaces_open(&creation->config, &creation->launch.namespaces, err);
}

static int plan_cgroup(struct creation *creation, struct error *err)
{
    const struct runtime *runtime = creation->runtime;
    struct cgroup_request request = {.id = creation->id,
                                     .path = creation->config.linux.cgroups_path,
                                     .use_systemd = runtime->use_systemd,
                                     .is_rootless = runtime->is_rootless};
    creation->launch.rootfs.cgroup = &creation->container.record.cgroup;
    if (cgroup_plan(runtime->arena, &request, &creation->container.record.cgroup, err) < 0)
        return -1;
    return rdt_plan(runtime->arena, creation->config.linux.intel_rdt, creation->id,
                    &creation->container.record.rdt, err);
}

static int record_plan(struct creation *creation, struct error *err)
{
    const struct oci_config *config = &creation->config;
    struct record *record = &creation->container.record;
    record->oci_version = config->oci_version;
    record->bundle = creation->bundle;
    record->rootfs = config->root.path;
    record->created = clock_timestamp(creation->runtime->arena);
    record->annotations = config->annotations;
    record->hooks =
        (struct oci_hooks){.poststart = config->hooks.poststart, .poststop = config->hooks.poststop};
    record->owns_pid_namespace = oci_namespace_is_new(config, "pid");
    creation->launch.state = container_state(&creation->container, STATUS_CREATING);
    return container_save(&creation->container, err);
}

static int prepare_guard(struct creation *creation, struct error *err)
{
    return creation->runtime->guard ? creation->runtime->guard->prepare(creation, err) : 0;
}

/* Open at both ends, so that init neither blocks in opening it nor sees it end. */
static int make_fifo(int folder, const char *name, int *fd, struct error *err)
{
    if (mkfifoat(folder, name, 0600) < 0 || (*fd = openat(folder, name, O_RDWR | O_CLOEXEC)) < 0)
        return error_errno(err, "create %s", name);
    return 0;
}

static int plan_init(struct creation *creation, struct error *err)
{
    struct launch *launch = &creation->launch;
    creation->container.record.is_carried = launch->extras.carrier != NULL;
    auto_close int cache = container_open_cache(creation->runtime);
    if (launch_plan_init(launch, &creation->sources, cache, err) < 0 ||
        make_fifo(creation->container.folder, START_FIFO, &launch->start_fifo, err) < 0)
        return -1;
    return make_fifo(creation->container.folder, REPORT_FIFO, &launch->report_fifo, err);
}

static int make_cgroup(struct creation *creation, struct error *err)
{
    const struct cgroup *cgroup = &creation->container.record.cgroup;
    if (cgroup_needs_process(cgroup))
        return 0;
    if (cgroup_create(cgroup, &creation->config.linux.resources, 0, err) < 0)
        return -1;
    return cgroup_open_entrance(creation->runtime->arena, cgroup, &(struct strings){0}, 0,
                                &creation->launch.entrance, err);
}

static int spawn_init(struct creation *creation, struct error *err)
{
    struct launch *launch = &creation->launch;
    const struct cgroup *cgroup = &creation->container.record.cgroup;
    if (launch_spawn(launch, err) < 0 ||
        (cgroup_needs_process(cgroup) &&
         cgroup_create(cgroup, &creation->config.linux.resources, launch->pid, err) < 0))
        return -1;
    return launch_release(launch, err);
}

static int attach_guard(struct creation *creation, struct error *err)
{
    return creation->runtime->guard ? creation->runtime->guard->attach(creation, err) : 0;
}

static int supervise(struct creation *creation, struct error *err)
{
    return creation->runtime->guard ? creation->runtime->guard->supervise(creation, err) : 0;
}

static int save_config(struct creation *creation, struct error *err)
{
    return container_save_config(&creation->container, &creation->config, err);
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
    struct oci_device_rules rules = rootfs_device_rules(creation->runtime->arena, &creation->config);
    const struct oci_config *carrier = creation->launch.extras.carrier;
    for (size_t i = 0; carrier && i < carrier->linux.resources.devices.count; i++)
        *list_add(creation->runtime->arena, &rules) = carrier->linux.resources.devices.items[i];
    return cgroup_set_devices(&creation->container.record.cgroup, &rules, err);
}

static int join_rdt(struct creation *creation, struct error *err)
{
    const struct rdt *rdt = &creation->container.record.rdt;
    return rdt_create(rdt, creation->config.linux.intel_rdt, err) < 0
               ? -1
               : rdt_add(rdt, creation->launch.pid, err);
}

static int move_interfaces(struct creation *creation, struct error *err)
{
    if (creation->config.linux.net_devices.count == 0)
        return 0;
    auto_close int namespace = launch_open_namespace(&creation->launch, "network", err);
    return namespace < 0 ? -1 : net_devices_move(&creation->config.linux, namespace, err);
}

static int run_hooks(struct creation *creation, struct error *err)
{
    const struct oci_hooks *hooks = &creation->config.hooks;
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

static int watch(struct creation *creation, struct error *err)
{
    return creation->runtime->guard ? creation->runtime->guard->watch(creation, err) : 0;
}

static int record_init(struct creation *creation, struct error *err)
{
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

/* With the state folder claimed. Init's own steps, in libcontainer/launch/init.c, run alongside. */
static const struct create_step create_steps[] = {
    /* Before anything on the host is made. */
    {"record plan", record_plan},
    {"prepare policy", prepare_guard},
    {"plan container", plan_init},
    {"make cgroup", make_cgroup},
    {"start init", spawn_init},
    /* While init is busy mounting. */
    {"start supervisor", supervise},
    {"guard network", attach_guard},
    {"save config", save_config},
    {"build file tree", await_mounts},
    /* After the nodes are made, which these rules would forbid. */
    {"restrict devices", restrict_devices},
    {"join Intel RDT group", join_rdt},
    {"move interfaces", move_interfaces},
    {"run hooks", run_hooks},
    {"confine init", await_ready},
    {"watch init", watch},
    /* Until here init ends with us, so no process can exist that the record does not name. */
    {"record init", record_init},
    {"hand over", hand_over},
};

/* The same where a restorer brings the init. That exists only late, and does not run until `start`. */
static const struct create_step restore_steps[] = {
    {"record plan", record_plan},
    {"prepare policy", prepare_guard},
    {"plan container", plan_init},
    {"make cgroup", make_cgroup},
    {"start restorer", spawn_init},
    {"save config", save_config},
    {"build file tree", await_mounts},
    {"join Intel RDT group", join_rdt},
    {"move interfaces", move_interfaces},
    {"run hooks", run_hooks},
    {"await processes", await_restored},
    /* After the restorer has made the nodes again. */
    {"restrict devices", restrict_devices},
    {"start supervisor", supervise},
    {"guard network", attach_guard},
    {"watch init", watch},
    {"record init", record_init},
    {"hand over", hand_over},
};

static int admit(struct creation *creation, struct error *err)
{
    const struct runtime *runtime = creation->runtime;
    if (container_name(runtime, creation->id, &creation->container, err) < 0 ||
        read_bundle(creation, err) < 0)
        return -1;
    /* An id in use would otherwise be reported as a cgroup in use. */
    if (container_check_unused(&creation->container, err) < 0 || plan_cgroup(creation, err) < 0)
        return -1;
    return runtime->guard ? runtime->guard->admit(creation, err) : 0;
}

int lifecycle_create(struct creation *creation, struct error *err)
{
    creation->launch = launch_new(creation->runtime->arena, &creation->config, &creation->config.process);
    uint64_t began = step_begin();
    int result = admit(creation, err);
    if (result == 0 && (result = step_end("read and judge config", 0, began, err)) == 0 &&
        (result = container_claim(&creation->container, err)) == 0)
        result = creation->launch.extras.restorer ? steps_run(restore_steps, creation, err)
                                                  : steps_run(create_steps, creation, err);
    if (result < 0)
        launch_find_cause(&creation->launch, err);
    sources_close(&creation->sources);
    launch_close(&creation->launch);
    if (result == 0 || creation->container.folder < 0)
        return result;

    struct error cleanup;
    launch_abort(&creation->launch);
    if (lifecycle_destroy(&creation->container, &cleanup) < 0)
        log_warning("%s", cleanup.message);
    return -1;
}
