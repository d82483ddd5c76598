/* Each check tries the real thing where it can, and leaves nothing behind. */
#include "runtime/setup/doctor.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "libcontainer/cgroup/cgroup.h"
#include "libcontainer/ns/user.h"
#include "libcontainer/process/kernel.h"
#include "libcontainer/process/pidfd.h"
#include "libcontainer/rootfs/mount_api.h"
#include "libcontainer/security/label.h"
#include "libcontainer/security/landlock.h"
#include "libcontainer/security/seal.h"
#include "runtime/checkpoint/criu.h"
#include "runtime/isolation/tier.h"
#include "runtime/plan/harden.h"
#include "runtime/plan/survey.h"
#include "runtime/setup/docker_builds.h"
#include "runtime/setup/engine.h"
#include "runtime/setup/gate_trial.h"
#include "runtime/state/helper_path.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/path.h"

#define LANDLOCK_WITH_SCOPES 6

static struct finding fine(const char *detail)
{
    return (struct finding){.detail = detail};
}

static struct finding warning(const char *detail, const char *consequence, const char *fix)
{
    return (struct finding){NULL, HEALTH_WARNING, detail, consequence, fix};
}

static struct finding failure(const char *detail, const char *consequence, const char *fix)
{
    return (struct finding){NULL, HEALTH_FAILED, detail, consequence, fix};
}

static struct finding check_kernel(const struct runtime *runtime)
{
    struct utsname host = {0};
    uname(&host);
    struct error err;
    if (kernel_check_calls(&err) == 0)
        return fine(arena_format(runtime->arena, "Linux %s", host.release));
    return failure(arena_format(runtime->arena, "Linux %s: %s", host.release, err.message),
                   "no container starts", KERNEL_REMEDY);
}

static struct finding check_cgroups(const struct runtime *runtime)
{
    struct arena *arena = runtime->arena;
    const struct cgroup_request request = {"agentrt-doctor", NULL, runtime->use_systemd,
                                           runtime->is_rootless};
    const char *version = cgroup_host_is_unified() ? "v2" : "v1";
    struct cgroup cgroup;
    struct error err;
    if (cgroup_plan(arena, &request, &cgroup, &err) < 0)
        return failure(arena_string(arena, err.message), "no container starts",
                       "mount cgroup2 at /sys/fs/cgroup");

    struct strings needed = strings_split(arena, "memory cpu pids", ' '), missing = {0};
    list_each (controller, needed)
        if (!cgroup_can_limit(&cgroup, *controller))
            strings_add(arena, &missing, *controller);
    if (missing.count == 0)
        return fine(arena_format(arena, "%s, with memory, cpu and pids", version));
    return warning(arena_format(arena, "%s, without %s", version, strings_join(arena, &missing, ", ")),
                   "the profiles' limits on these are not enforced",
                   runtime->is_rootless
                       ? "use cgroup v2, and set Delegate=memory cpu pids for user@.service"
                       : "enable the controllers on the kernel's command line (cgroup_enable=)");
}

static struct finding check_seccomp(const struct runtime *runtime)
{
    const char *actions = file_read_or_null(runtime->arena, "/proc/sys/kernel/seccomp/actions_avail", 4096);
    if (actions && strstr(actions, "user_notif"))
        return fine("filters, with notification");
    return failure("not available", "no container starts, because the baseline is part of the floor",
                   "use a kernel with CONFIG_SECCOMP_FILTER");
}

static struct finding check_landlock(const struct runtime *runtime)
{
    int version = landlock_version();
    const char *detail = arena_format(runtime->arena, "version %d", version);
    if (version == 0)
        return warning("not available", "only mounts and namespaces keep a container from the host's files",
                       "use Linux 5.19 or later, with landlock in the kernel's lsm= list");
    if (version < LANDLOCK_WITH_SCOPES)
        return warning(detail, "only namespaces confine signals and abstract sockets",
                       "use Linux 6.12 or later");
    return fine(detail);
}

static struct finding check_security_module(const struct runtime *runtime)
{
    (void)runtime;
    if (label_selinux_is_enabled())
        return fine("SELinux, with the labels that the engine asks for");
    if (!label_apparmor_is_enabled())
        return warning("neither AppArmor nor SELinux is on",
                       "one layer is missing, and a config that asks for a label fails",
                       "add apparmor or selinux to the kernel's lsm= list");
    if (label_apparmor_is_loaded(APPARMOR_PROFILE))
        return fine("AppArmor, with the profile " APPARMOR_PROFILE);
    return warning("AppArmor, without the profile " APPARMOR_PROFILE,
                   "a container whose engine names no profile runs without one",
                   "copy contrib/apparmor/agentrt to /etc/apparmor.d, and load it with apparmor_parser -r");
}

/* Whether a child in new namespaces can be made, and `probe` succeeds there. */
static bool works_in(int namespaces, bool (*probe)(void))
{
    pid_t child = process_clone(namespaces, -1, NULL);
    if (child == 0)
        _exit(!probe());
    return child > 0 && process_reap(child) == 0;
}

/* Ubuntu lets anyone make a user namespace, but withholds the capabilities in it. */
static bool has_capabilities(void)
{
    return unshare(CLONE_NEWNS) == 0;
}

static struct finding check_user_namespaces(const struct runtime *runtime)
{
    const char *fix =
        "set the sysctl user.max_user_namespaces above 0; for users other than root, also look at "
        "kernel.unprivileged_userns_clone";
    if (works_in(CLONE_NEWUSER, has_capabilities))
        return fine("available");
    if (runtime->is_rootless && label_lacks_runtime_profile())
        fix = arena_format(runtime->arena,
                           "copy the profile " RUNTIME_PROFILE
                           " from contrib/apparmor or share/agentrt/apparmor"
                           " to /etc/apparmor.d, see that it names %s, "
                           "and load it with apparmor_parser -r",
                           seal_original_path());
    if (runtime->is_rootless)
        return failure("not available to this user", "no container starts without root", fix);
    return warning("not available",
                   "the profiles dev and workbench do not start, nor are the owners of binds mapped", fix);
}

/* Engines make a container's root as an overlay. The one tried here is read-only, and is never attached. */
static struct finding check_ids(const struct runtime *runtime)
{
    if (runtime->is_rootless)
        return fine("those of the engine's user namespace");
    struct strings layers = strings_split(runtime->arena, "lowerdir=/usr:/etc", ' ');
    auto_close int user_namespace = survey_trial_namespace(UNREAD_ERROR);
    auto_close int overlay = mount_new("overlay", "overlay", &layers, 0, UNREAD_ERROR);
    if (user_namespace >= 0 && overlay >= 0 && mount_map_ids(overlay, user_namespace, false) == 0)
        return fine("a range that no user of the host has, since the kernel can idmap an overlay");
    return warning(
        "the host's own numbers, since the kernel cannot idmap an overlay",
        "under workbench, an engine's container has the host's uid 0, with no capability on the host",
        "use a newer kernel, or set requireUnusedIds to refuse such containers");
}

static struct finding check_nftables(const struct runtime *runtime)
{
    const char *consequence = "a container's egress cannot be restricted, so it does not start";
    const char *options =
        "use a kernel with NF_TABLES_INET, NF_CONNTRACK_MARK, NFT_CT, NFT_NAT, NFT_REDIR, "
        "NFT_LOG and NFT_REJECT, and let it load their modules; under WSL2, run wsl --update";
    switch (gate_trial_run(runtime->is_rootless)) {
    case GATE_WORKS:
        return fine("an allowlist's gate loaded, and sent a connection to the proxy's port");
    case GATE_WORKS_WITHOUT_ZONES:
        return warning("available, without conntrack zones",
                       "under an engine, an allowed lookup now and then fails and has to be repeated",
                       "use a kernel with CONFIG_NF_CONNTRACK_ZONES");
    case GATE_RULES_REFUSED:
        return failure("the kernel refuses an allowlist's gate", consequence, options);
    case GATE_MISDIRECTS:
        return failure("an allowlist's gate does not send connections to the proxy",
                       "no allowed host is reached", options);
    case GATE_LACKS_NFTABLES:
        break;
    }
    return failure("no answer in a new network namespace", consequence,
                   "modprobe nf_tables, or use a kernel with CONFIG_NF_TABLES");
}

static struct finding check_helpers(const struct runtime *runtime)
{
    struct strings names = strings_split(runtime->arena, HELPER_PROGRAMS, ' ');
    struct error err;
    list_each (name, names)
        if (!helper_find(runtime->arena, *name, &err))
            return failure(arena_string(runtime->arena, err.message), "containers that need it do not start",
                           "see to what the message names");

    /* The workload's user runs this one. */
    const char *init = helper_find(runtime->arena, "agentrt-init", &err);
    struct stat status;
    if (init && !runtime->is_rootless && stat(init, &status) == 0 && !(status.st_mode & S_IXOTH))
        return warning(arena_format(runtime->arena, "only its owner or group may run %s", init),
                       "containers that have an init do not start",
                       arena_format(runtime->arena, "chmod -R go+rX %s", path_parent(runtime->arena, init)));
    return fine(strings_join(runtime->arena, &names, ", "));
}

static const struct {
    const char *name;
    struct finding (*run)(const struct runtime *runtime);
} host_checks[] = {
    {"kernel", check_kernel},     {"cgroups", check_cgroups},     {"seccomp", check_seccomp},
    {"landlock", check_landlock}, {"lsm", check_security_module}, {"user-namespaces", check_user_namespaces},
    {"workbench-ids", check_ids}, {"nftables", check_nftables},   {"helpers", check_helpers},
};

/* Registered means that `install` would change nothing. A user is also served by root's file. */
static struct finding check_engine(const struct runtime *runtime, const struct engine *engine,
                                   const struct policy *policy)
{
    struct arena *arena = runtime->arena;
    const char *paths[] = {engine_config_path(arena, engine, runtime->is_rootless),
                           engine_config_path(arena, engine, false)};
    const char *detail = "not registered";
    if (!engine_find_program(arena, engine))
        return fine("not installed");
    array_each (path, paths) {
        struct registration registration = {
            arena, engine, *path, .policy_path = engine->passes_arguments ? runtime->policy_path : NULL};
        struct error err;
        if (registration_plan(&registration, policy, &err) < 0)
            detail = arena_string(arena, err.message);
        else if (!registration_changes_config(&registration) && registration.warning)
            return warning(arena_format(arena, "registered in %s", *path), "pods cannot use it",
                           registration.warning);
        else if (!registration_changes_config(&registration))
            return fine(arena_format(arena, "registered in %s", *path));
        else if (strstr(registration.before.bytes, "agentrt"))
            detail = arena_format(arena, "%s names another binary, or other profiles", *path);
    }
    return warning(detail, "its containers cannot choose this agentrt with each of its profiles",
                   arena_format(arena, "agentrt install %s", engine->name));
}

static void add(struct arena *arena, struct findings *findings, const char *name, struct finding finding)
{
    finding.name = name;
    *list_add(arena, findings) = finding;
}

/* Checks a tier with the first profile that asks for it. A tier that none asks for need not work. */
static struct finding check_tier(struct arena *arena, struct profile profile, const struct policy *policy)
{
    struct strings names = policy_profile_names(arena, policy);
    struct profile candidate;
    struct error err;
    bool is_used = false;
    list_each (name, names) {
        if (!is_used && policy_profile(arena, policy, *name, &candidate, &err) == 0 &&
            candidate.isolation == profile.isolation) {
            profile = candidate;
            is_used = true;
        }
    }
    struct tier_facts facts = tier_survey(arena, &profile, (struct tier_request){.is_dry_run = true});
    if (!facts.problem)
        return fine(facts.detail);
    if (!is_used)
        return fine(arena_format(arena, "unused, and not ready: %s", facts.problem));
    return failure("not ready", "the profiles with this isolation are refused", facts.problem);
}

static struct finding check_policy(struct arena *arena, const struct policy *policy, bool is_rootless)
{
    struct strings conflicts = conflicts_of_policy(arena, policy, is_rootless);
    if (conflicts.count)
        return warning(conflicts.items[0], "that profile is refused", "see \"agentrt policy check\"");
    const char *ambiguity = policy_workbench_warning(arena, policy);
    return ambiguity ? warning(policy->path, "the profile workbench may be looser than you meant", ambiguity)
                     : fine(policy->has_file ? policy->path : "built in");
}

static struct finding check_criu(struct arena *arena, const struct policy *policy)
{
    struct strings names = policy_profile_names(arena, policy);
    struct profile profile;
    struct error err;
    list_each (name, names) {
        if (policy_profile(arena, policy, *name, &profile, &err) < 0 || !checkpoint_uses_criu(&profile))
            continue;
        if (criu_check(arena, &err) == 0)
            return fine("installed");
        return warning("not ready",
                       arena_format(arena, "checkpoint and restore fail under the profile %s", *name),
                       arena_string(arena, err.message));
    }
    return fine("unused");
}

/* Only the profile that containers get unless they ask must work: some hosts never use the others. */
static struct finding check_profile(const struct runtime *runtime, const struct policy *policy,
                                    const char *name)
{
    struct arena *arena = runtime->arena;
    struct profile profile;
    struct error err;
    bool is_read = policy_profile(arena, policy, name, &profile, &err) == 0;
    if (is_read && profile.isolation == ISOLATION_WASM)
        return fine("not tried, since it runs only WebAssembly");
    if (is_read && self_test_profile(runtime, name, &err) == 0)
        return fine("a container ran");
    return (text_is(name, policy->file.default_profile) ? failure : warning)(
        arena_string(arena, err.message), "containers do not start under this profile",
        "see to what the message names, or use another profile");
}

static struct finding check_allowlist(const struct runtime *runtime)
{
    struct error err;
    if (self_test_allowlist(runtime, &err) == 0)
        return fine("a container ran behind a gate that allows a host, with its proxy");
    return failure(arena_string(runtime->arena, err.message), "containers that may reach a host do not start",
                   "see to what the message names, and to the findings above");
}

/* `policy` is NULL if it could not be read. If the first container fails, the others would only repeat why.
 */
static void try_containers(const struct runtime *runtime, const struct policy *policy,
                           struct findings *findings)
{
    struct arena *arena = runtime->arena;
    struct error err;
    if (self_test(runtime, &err) < 0) {
        add(arena, findings, "self-test",
            failure(arena_string(arena, err.message), "containers do not run as they should",
                    "see to what the message names, and to the findings above"));
        return;
    }
    add(arena, findings, "self-test",
        fine("a container ran, with seccomp, no_new_privs and none of the capabilities that it asked for"));
    add(arena, findings, "allowlist", check_allowlist(runtime));
    struct strings names = policy ? policy_profile_names(arena, policy) : (struct strings){0};
    list_each (name, names)
        if (!text_is(*name, "default"))
            add(arena, findings, arena_format(arena, "profile %s", *name),
                check_profile(runtime, policy, *name));
}

struct findings doctor_examine(const struct runtime *runtime)
{
    struct arena *arena = runtime->arena;
    struct findings findings = {0};
    struct policy policy;
    struct error err;
    array_each (check, host_checks)
        add(arena, &findings, check->name, check->run(runtime));

    bool has_policy = policy_load(arena, runtime->policy_path, runtime->is_rootless, &policy, &err) == 0;
    if (!has_policy) {
        add(arena, &findings, "policy",
            failure(arena_string(arena, err.message), "every container is refused", "correct the file"));
    } else {

        add(arena, &findings, "policy", check_policy(arena, &policy, runtime->is_rootless));
        for (struct profile plain = {.isolation = ISOLATION_NATIVE}; plain.isolation <= ISOLATION_WASM;
             plain.isolation++)
            add(arena, &findings, arena_format(arena, "tier %s", tier_of(&plain)->name),
                check_tier(arena, plain, &policy));
        add(arena, &findings, "criu", check_criu(arena, &policy));
        array_each (engine, engines)
            add(arena, &findings, (*engine)->name, check_engine(runtime, *engine, &policy));
        add(arena, &findings, "docker-builds", docker_builds_examine(runtime));
    }
    try_containers(runtime, has_policy ? &policy : NULL, &findings);
    return findings;
}
