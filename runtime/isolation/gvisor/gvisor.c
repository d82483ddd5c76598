/* Plans what runsc is to run, and the launcher that runs runsc. */
#include "runtime/isolation/gvisor/gvisor.h"

#include <unistd.h>

#include "libcontainer/process/command.h"
#include "runtime/isolation/gvisor/protocol.h"
#include "runtime/plan/baseline.h"
#include "specs/base/file.h"
#include "specs/base/path.h"

#define PART_BYTES 65536 /* the kernel takes at most 128 KiB in one variable */
#define NAME_BYTES 72    /* runsc puts the name in a socket's address */
#define HELPER_FOLDER "gvisor-bin"
#define RUNSC_CALLS "mount umount2 pivot_root setns open_tree move_mount mount_setattr"
/* Marks a container that began with no network. The saved profile cannot say so, as a reload changes it. */
#define OFFLINE_MARK OUTER_ROOT "/offline"

/*
 * These end up counting only in a user namespace: the launcher enters a new one, unless it is in one already.
 */
#define LAUNCHER_CAPABILITIES                                                                                \
    "CAP_CHOWN CAP_DAC_OVERRIDE CAP_DAC_READ_SEARCH CAP_FOWNER CAP_FSETID CAP_KILL CAP_SETGID CAP_SETUID "   \
    "CAP_SETPCAP CAP_SYS_CHROOT CAP_SYS_PTRACE CAP_SYS_ADMIN CAP_SETFCAP"
/* runsc asks whether the sandbox lives by signalling it, and that process may be another user's. */
#define CLIENT_CAPABILITIES "CAP_KILL"

const char *gvisor_helper_folder(struct arena *arena, const char *runsc)
{
    const char *program = runsc ? file_real_path(arena, runsc) : NULL;
    const char *folder = program ? path_from(arena, path_parent(arena, program), HELPER_FOLDER) : NULL;
    return folder && access(folder, F_OK) == 0 ? folder : NULL;
}

static int survey(struct arena *arena, const struct profile *profile, struct tier_request request,
                  struct tier_facts *facts, struct error *err)
{
    const char *helpers = gvisor_helper_folder(arena, facts->program);
    if (helpers && !path_below(helpers, "/usr")) /* which the outer root has anyway */
        tier_show(arena, &facts->mounts, helpers, helpers);

    /* Warn of a faulty runsc, such as Debian 12's. That takes running it, so `explain` cannot warn. */
    struct text version = text_new(arena);
    const struct command command = {facts->program, strings_split(arena, "runsc --version", ' '),
                                    (char *[]){NULL}, .output = &version, .timeout_seconds = 10};
    /* A runsc that cannot run fails the start, with a better message. */
    if (request.is_dry_run || gvisor_is_offline(profile, request.is_in_pod) || command_run(&command, err) < 0)
        return 0;
    facts->has_faulty_sockets = strstr(version.bytes, "202212") || strstr(version.bytes, "202301");
    return 0;
}

/*
 * Our guest program starts first, and loads the seccomp filters. With a reaper it runs twice: once to confine
 * the reaper, and once more to find the workload's program.
 */
static struct oci_process guest_process(const struct plan *plan)
{
    struct arena *arena = plan->arena;
    const struct oci_process *given = &plan->config.process;
    const char *init = plan->reaper;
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
    list_append(arena, &process.args, given->args);
    return process;
}

static const char *guest_config(const struct plan *plan)
{
    const struct oci_config *config = &plan->config;
    struct oci_config guest = {.oci_version = "1.0.2",
                               .root = {WORKLOAD_ROOT, config->root.readonly},
                               .process = guest_process(plan),
                               .hostname = plan->launch.outer->hostname};
    list_each (mount, config->mounts)
        *list_add(plan->arena, &guest.mounts) =
            (struct oci_mount){mount->destination, .type = oci_mount_is_bind(mount) ? "bind" : mount->type};
    guest.linux.resources.memory.limit = config->linux.resources.memory.limit;
    guest.linux.resources.cpu.quota = config->linux.resources.cpu.quota;
    guest.linux.resources.cpu.period = config->linux.resources.cpu.period;
    /* runsc needs a `linux` member. */
    list_add(plan->arena, &guest.linux.namespaces)->type = "mount";
    return shape_format(plan->arena, &oci_config_shape, &guest, JSON_ONE_LINE).bytes;
}

/*
 * Our guest program loads the filters. runsc's own --oci-seccomp would leave out every exec, and turn each
 * error into EPERM.
 */
static int pass_filters(const struct plan *plan, const struct seccomp_filters *filters, int directory,
                        struct oci_process *launcher, struct error *err)
{
    (void)launcher;
    struct text content = text_new(plan->arena);
    if (directory < 0)
        return 0; /* an exec loads the file that create wrote */
    list_each (filter, *filters) {
        uint32_t count = (uint32_t)filter->program.count;
        text_add_bytes(&content, &count, sizeof count);
        text_add_bytes(&content, filter->program.items, count * sizeof(struct sock_filter));
    }
    return file_create_public(directory, OUTER_ROOT GVISOR_FILTERS, content.bytes, content.length, err);
}

static void overrule(struct arena *arena, struct oci_seccomp *profile, const char *names, const char *action)
{
    list_each (rule, profile->syscalls)
        list_remove_if(name, &rule->names, text_is_one_of(*name, names));
    if (action)
        *list_add(arena, &profile->syscalls) =
            (struct oci_seccomp_rule){strings_split(arena, names, ' '), action, .errno_ret = {true, 0}};
}

/* runsc itself runs under the baseline, widened by what it needs to build its own sandbox. */
static const struct seccomp_baseline *runsc_baseline(struct arena *arena, struct saved_plan saved)
{
    saved.profile.isolation = ISOLATION_NATIVE;
    saved.profile.seccomp.allow_groups = strings_split(arena, "debug nested", ' ');
    struct seccomp_baseline *baseline = baseline_for(arena, &saved);
    overrule(arena, &baseline->allowlist, RUNSC_CALLS, "SCMP_ACT_ALLOW");
    /*
     * Make fchown do nothing. Otherwise runsc would chown whichever files its stdio are. Its file server uses
     * fchownat instead.
     */
    overrule(arena, &baseline->allowlist, "fchown", "SCMP_ACT_ERRNO");
    /* Allow seccomp listeners: gVisor's systrap platform probes for one, and we have none here to protect. */
    overrule(arena, &baseline->exceptions, "seccomp", NULL);
    /* The launcher needs it to look into the image. See GVISOR_NO_OPENAT2. */
    overrule(arena, &baseline->exceptions, "openat2", NULL);
    return baseline;
}

static void plan_launcher(struct plan *plan, const struct facts *facts, const char *verb,
                          const char *capabilities)
{
    struct arena *arena = plan->arena;
    struct oci_process *launcher = &plan->launch.outer->process;
    struct strings names = strings_split(arena, capabilities, ' ');
    gvisor_judge_process(plan);
    *launcher->capabilities = (struct oci_capabilities){names, names, .permitted = names};
    launcher->user = (struct oci_user){0};
    launcher->apparmor_profile = NULL;
    /* The config's rlimits are for gVisor's kernel to apply to the workload. */
    launcher->rlimits = (__typeof__(launcher->rlimits)){0};
    *list_add(arena, &launcher->rlimits) = (struct oci_rlimit){.type = "RLIMIT_CORE"};
    plan->launch.baseline = runsc_baseline(arena, plan->saved);
    plan->launch.use_landlock = false; /* it forbids mounts */

    const char *program = "/" GVISOR_LAUNCHER;
    const char *sandbox = arena_format(arena, "agentrt-%.*s", NAME_BYTES, facts->request.id);
    const char *network = gvisor_is_offline(&plan->saved.profile, plan->pod) ? "none" : "host";
    /* gVisor must look anew at a root in which the engine makes files too, as `docker cp` does. */
    const char *root = plan->saved.profile.root == ROOT_AS_ASKED && !plan->config.root.readonly &&
                               !plan->saved.profile.checkpoint
                           ? "shared"
                           : "exclusive";
    tier_add_arguments(plan,
                       (const char *[]){program, verb, plan->saved.tier_program, sandbox, network, NULL});
    /* Not an argument, which the launcher of a container from before an upgrade would refuse. */
    oci_env_set(arena, launcher, GVISOR_ROOT_ACCESS, root);
    if (plan->saved.forbids_setuid_bits)
        oci_env_set(arena, launcher, GVISOR_NO_OPENAT2, "1");
}

static void plan_container(struct plan *plan, const struct facts *facts)
{
    struct arena *arena = plan->arena;
    struct oci_mounts *mounts = &plan->launch.outer->mounts;
    const struct checkpoint *restored = facts->request.checkpoint;
    gvisor_judge_container(plan, facts);
    /* The workload's sockets belong to runsc, which is root. They must not pass for the engine's resolver. */
    plan->saved.lets_root_resolve = false;

    files_add(arena, &plan->files, FILE_REGULAR, OUTER_ROOT GVISOR_PLAN, guest_config(plan));
    files_add(arena, &plan->files, FILE_REGULAR, OUTER_ROOT GVISOR_FILTERS, NULL);
    files_add(arena, &plan->files, FILE_FIFO, OUTER_ROOT GVISOR_DENIALS, NULL);
    if (gvisor_is_offline(&plan->saved.profile, plan->pod))
        files_add(arena, &plan->files, FILE_DIRECTORY, OFFLINE_MARK, NULL);

    /*
     * In a user namespace, runsc's file server can mount a /proc only if the kernel finds one that has no
     * masks. This one is read-only, so the new one must be too. It is then covered, so that nobody uses it.
     */
    *list_add(arena, mounts) =
        oci_mount_new(arena, "/covered/proc", "proc", "proc", "ro nosuid nodev noexec");
    *list_add(arena, mounts) = oci_mount_new(arena, "/covered", "tmpfs", "tmpfs", "ro nosuid nodev noexec");
    if (restored)
        tier_show(arena, mounts, path_from(arena, restored->path, TIER_STATE), "/" TIER_STATE);
    /*
     * gVisor has its own /proc and /sys. Through the host's, its file server could reach the launcher's
     * memory.
     */
    tier_mask(plan, "/proc");
    tier_mask(plan, "/sys");
    plan_launcher(plan, facts, restored ? "restore" : "run", LAUNCHER_CAPABILITIES);
}

static void plan_client(struct plan *plan, const struct facts *facts)
{
    struct arena *arena = plan->arena;
    if (!facts->is_started)
        tier_refuse(plan, "process", "has no kernel to exec in yet; start the container first");
    plan_launcher(plan, facts, facts->request.checkpoint ? "checkpoint" : "exec", CLIENT_CAPABILITIES);

    struct oci_process process = guest_process(plan);
    struct text text = shape_format(arena, &oci_process_shape, &process, JSON_ONE_LINE);
    for (size_t at = 0; at < text.length; at += PART_BYTES)
        strings_add_format(arena, &plan->launch.outer->process.env, GVISOR_PROCESS_PART "%zu=%.*s",
                           at / PART_BYTES, PART_BYTES, text.bytes + at);
}

static int check_reload(const struct container *container, const struct profile *profile, struct error *err)
{
    if (!profile_network_is_closed(profile) && faccessat(container->folder, OFFLINE_MARK, F_OK, 0) == 0)
        return error_set(err, "under gVisor, a container that began with a closed network has none to open; "
                              "start it again");
    return 0;
}

const struct tier gvisor_tier = {
    .name = "gvisor",
    .has_checkpoints = true,
    .program = "runsc",
    .remedy = "install the package runsc",
    .helpers = GVISOR_LAUNCHER " " GVISOR_GUEST,
    .survey = survey,
    .plan_container = plan_container,
    .plan_exec = plan_client,
    .pass_filters = pass_filters,
    .check_reload = check_reload,
};
