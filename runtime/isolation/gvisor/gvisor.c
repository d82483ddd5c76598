/* Plans what runsc is to run, and the launcher that runs runsc. */
#include "runtime/isolation/gvisor/gvisor.h"

#include <unistd.h>

#include "libcontainer/rootfs/mount_api.h"
#include "runtime/isolation/gvisor/protocol.h"
#include "runtime/plan/baseline.h"
#include "runtime/state/helper_path.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/path.h"

#define PART_BYTES 65536       /* the kernel takes 128 KiB in one variable */
#define NAME_BYTES 72          /* runsc puts the name in a socket's address */
#define OFFLINE_MARK "offline" /* in the carrier, because a reload changes the saved profile */
#define ENGINE_CALLS "mount umount2 pivot_root setns open_tree move_mount mount_setattr"

/* runsc asks whether the sandbox lives by signalling it, and that may be another user's. */
#define CLIENT_CAPABILITIES "CAP_KILL"

/* The guest comes first. A reaping init is confined like the rest, and the guest then finds its program. */
static struct oci_process plan_process(const struct carriage *carriage, const char *init)
{
    struct arena *arena = carriage->arena;
    const struct oci_process *given = carriage->process;
    struct oci_process process = {.terminal = given->terminal,
                                  .user = given->user,
                                  .env = given->env,
                                  .cwd = given->cwd,
                                  .capabilities = given->capabilities,
                                  .rlimits = given->rlimits,
                                  .no_new_privileges = true};
    if (!process.capabilities)
        process.capabilities = arena_new(arena, struct oci_capabilities);
    unsigned umask = given->user.umask.is_set ? (unsigned)given->user.umask.value : 022;
    const char *guest = arena_format(arena, GVISOR_GUEST_INSIDE " %o", umask);
    process.args = strings_split(
        arena, init ? arena_format(arena, "%s %s " GVISOR_GUEST_INSIDE " %s", guest, init, guest) : guest,
        ' ');
    list_each (argument, given->args)
        strings_add(arena, &process.args, *argument);
    return process;
}

static int put_plan(const struct carriage *carriage, struct error *err)
{
    const struct oci_config *config = carriage->config;
    bool has_init = carriage->saved->profile.init && oci_mount_find(config, INIT_IN_CONTAINER);
    struct oci_config plan = {.oci_version = "1.0.2",
                              .root = {WORKLOAD_ROOT, config->root.readonly},
                              .process = plan_process(carriage, has_init ? INIT_IN_CONTAINER : NULL),
                              .hostname = config->hostname};
    list_each (mount, config->mounts)
        *list_add(carriage->arena, &plan.mounts) =
            (struct oci_mount){mount->destination, .type = oci_mount_is_bind(mount) ? "bind" : mount->type};
    /* runsc needs a `linux` member. */
    list_add(carriage->arena, &plan.linux.namespaces)->type = "mount";
    struct text text = shape_format(carriage->arena, &oci_config_shape, &plan, JSON_ONE_LINE);
    return file_create_public(carriage->root, &GVISOR_PLAN[1], text.bytes, text.length, err);
}

/* For the guest to load. runsc's --oci-seccomp would leave out every exec, and turn each error into EPERM. */
static int put_filters(const struct carriage *carriage, struct error *err)
{
    struct arena *arena = carriage->arena;
    struct seccomp_filters filters = {0};
    struct text content = text_new(arena);
    auto_close int cache = container_open_cache(carriage->container->runtime);
    if (seccomp_plan(arena, cache, baseline_for(arena, carriage->saved), carriage->config->linux.seccomp,
                     &filters, err) < 0)
        return -1;
    list_each (filter, filters) {
        uint32_t count = (uint32_t)filter->program.count;
        text_add_bytes(&content, &count, sizeof count);
        text_add_bytes(&content, filter->program.items, count * sizeof(struct sock_filter));
    }
    return file_create_public(carriage->root, &GVISOR_FILTERS[1], content.bytes, content.length, err);
}

static void overrule(struct arena *arena, struct oci_seccomp *profile, const char *names, const char *action)
{
    list_each (rule, profile->syscalls)
        for (size_t i = rule->names.count; i-- > 0;)
            if (text_is_one_of(rule->names.items[i], names))
                list_remove(&rule->names, i);
    if (action)
        *list_add(arena, &profile->syscalls) =
            (struct oci_seccomp_rule){strings_split(arena, names, ' '), action, .errno_ret = {true, 0}};
}

/* The baseline, but for what runsc needs to build its own sandbox. */
static const struct seccomp_baseline *engine_baseline(struct arena *arena, struct saved_plan saved)
{
    saved.profile.seccomp.allow_groups = strings_split(arena, "debug nested", ' ');
    struct seccomp_baseline *baseline = baseline_for(arena, &saved);
    overrule(arena, &baseline->allowlist, ENGINE_CALLS, "SCMP_ACT_ALLOW");
    /* runsc would give away whatever files its stdio are. Its file server uses fchownat. */
    overrule(arena, &baseline->allowlist, "fchown", "SCMP_ACT_ERRNO");
    /* There is no listener of ours to protect, and systrap probes for one. */
    overrule(arena, &baseline->exceptions, "seccomp", NULL);
    return baseline;
}

static int carry(struct carriage *carriage, const char *verb, const char *capabilities, struct error *err)
{
    struct arena *arena = carriage->arena;
    struct oci_process *launcher = &carriage->carrier->process;
    struct strings names = strings_split(arena, capabilities, ' ');
    *launcher->capabilities = (struct oci_capabilities){names, names, .permitted = names};
    launcher->user = (struct oci_user){0};
    launcher->apparmor_profile = NULL;
    /* gVisor's kernel applies them to the workload. */
    launcher->rlimits = (__typeof__(launcher->rlimits)){0};
    *list_add(arena, &launcher->rlimits) = (struct oci_rlimit){.type = "RLIMIT_CORE"};
    carriage->confining->baseline = engine_baseline(arena, *carriage->saved);
    carriage->confining->use_landlock = false; /* it forbids mounts */

    if (carriage_run_helper(carriage, GVISOR_LAUNCHER, err) < 0)
        return -1;
    const char *arguments[] = {verb, carriage->engine,
                               arena_format(arena, "agentrt-%.*s", NAME_BYTES, carriage->container->id),
                               gvisor_is_offline(&carriage->saved->profile) ? "none" : "host"};
    array_each (argument, arguments)
        strings_add(arena, &launcher->args, *argument);
    return 0;
}

/*
 * In a user namespace, runsc's file server can mount a /proc only if the kernel finds one with no masks. This
 * one is read-only, so the new one must be too, and it is covered.
 */
static void add_spare_proc(struct carriage *carriage)
{
    struct arena *arena = carriage->arena;
    struct strings options = strings_split(arena, "ro nosuid nodev noexec", ' ');
    *list_add(arena, &carriage->carrier->mounts) =
        (struct oci_mount){"/covered/proc", "proc", "proc", .options = options};
    *list_add(arena, &carriage->carrier->mounts) =
        (struct oci_mount){"/covered", "tmpfs", "tmpfs", .options = options};
}

/* gVisor has its own. Through the host's, runsc's file server could reach the launcher's memory. */
static void mask_host_kernel(struct carriage *carriage)
{
    struct arena *arena = carriage->arena;
    list_each (mount, carriage->config->mounts) {
        const char *path = path_clean(arena, mount->destination);
        if (text_is_one_of(path, "/proc /sys"))
            strings_add(arena, &carriage->carrier->linux.masked_paths,
                        arena_format(arena, WORKLOAD_ROOT "%s", path));
    }
}

static int carry_init(struct carriage *carriage, struct error *err)
{
    const char *guest = helper_find(carriage->arena, GVISOR_GUEST, err);
    if (!guest || gvisor_check_process(carriage, err) < 0 || put_plan(carriage, err) < 0 ||
        put_filters(carriage, err) < 0)
        return -1;
    if (gvisor_is_offline(&carriage->saved->profile) && mkdirat(carriage->root, OFFLINE_MARK, 0755) < 0)
        return error_errno(err, "fill %s", carriage->carrier->root.path);
    carriage_show(carriage, guest, "/" GVISOR_GUEST);
    add_spare_proc(carriage);
    mask_host_kernel(carriage);
    /* The launcher gives them up for those of a user namespace, or has them in one already. */
    return carry(carriage, "run",
                 "CAP_CHOWN CAP_DAC_OVERRIDE CAP_DAC_READ_SEARCH CAP_FOWNER CAP_FSETID CAP_KILL CAP_SETGID "
                 "CAP_SETUID CAP_SETPCAP CAP_SYS_CHROOT CAP_SYS_PTRACE CAP_SYS_ADMIN CAP_SETFCAP",
                 err);
}

static int carry_exec(struct carriage *carriage, struct error *err)
{
    struct arena *arena = carriage->arena;
    if (container_status(carriage->container) == STATUS_CREATED)
        return error_set(err, "the tier gvisor has no kernel to exec in yet; start the container first");
    if (gvisor_check_process(carriage, err) < 0)
        return -1;
    struct oci_process process = plan_process(carriage, NULL);
    struct text text = shape_format(arena, &oci_process_shape, &process, JSON_ONE_LINE);
    for (size_t at = 0; at < text.length; at += PART_BYTES)
        strings_add(arena, &carriage->carrier->process.env,
                    arena_format(arena, GVISOR_PROCESS_PART "%zu=%.*s", at / PART_BYTES, PART_BYTES,
                                 text.bytes + at));
    return carry(carriage, "exec", CLIENT_CAPABILITIES, err);
}

/* runsc insists on making the file, so stdout is the folder: a mount that leads nowhere else. */
static int carry_checkpoint(struct carriage *carriage, struct error *err)
{
    if (carriage->checkpoint->leave_running)
        return error_set(err, "the tier gvisor ends a container when it saves it; leave out --leave-running, "
                              "and restore it");
    int *output = arena_alloc(carriage->arena, 2, sizeof *output);
    auto_close int folder = openat(carriage->checkpoint->image, ENGINE_STATE, O_PATH | O_CLOEXEC);
    output[0] = folder < 0 ? -1 : mount_clone(folder, false);
    output[1] = carriage->confining->output[1];
    if (output[0] < 0 || unlinkat(folder, ENGINE_STATE_FILE, 0) < 0)
        return error_errno(err, "prepare %s", carriage->checkpoint->image_path);
    carriage->confining->output = output;
    return carry(carriage, "checkpoint", CLIENT_CAPABILITIES, err);
}

static int carry_restore(struct carriage *carriage, struct error *err)
{
    (void)err;
    carriage->carrier->process.args.items[1] = "restore";
    return 0;
}

static int check_reload(const struct container *container, const struct profile *profile, struct error *err)
{
    if (!gvisor_is_offline(profile) &&
        faccessat(container->folder, CARRIER_FOLDER "/" OFFLINE_MARK, F_OK, 0) == 0)
        return error_set(err, "under gVisor, a container that began with a closed network has none to open; "
                              "start it again");
    return 0;
}

const struct backend gvisor_backend = {
    .name = "gvisor",
    .engines = "runsc",
    .remedy = "install the package runsc",
    .judge = gvisor_judge,
    .carry_init = carry_init,
    .carry_exec = carry_exec,
    .checkpoint = carry_checkpoint,
    .restore = carry_restore,
    .check_reload = check_reload,
};
