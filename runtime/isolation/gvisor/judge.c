/* What the gvisor tier cannot do as it was promised. */
#include <unistd.h>

#include "libcontainer/process/command.h"
#include "runtime/isolation/gvisor/gvisor.h"

#define LEAST_PIDS 128 /* runsc has about 50 threads before the workload forks */
#define REFUSE(path, ...) plan_refuse(plan, "profile", path, "the tier gvisor " __VA_ARGS__)

bool gvisor_is_offline(const struct profile *profile)
{
    const struct profile_network *network = &profile->network;
    return network->mode == NETWORK_MODE_ALLOWLIST && !network->allow.count && !profile->credentials.count;
}

static void judge_namespaces(struct plan *plan, const struct oci_config *config)
{
    if (geteuid() != 0 || (oci_namespace_find(config, "user") && !plan->needs_id_range))
        REFUSE("linux.namespaces",
               "needs root, and no user namespace of the config's own; use a rootful engine");
    if (plan->needs_id_range && config->root.readonly)
        REFUSE("root.readonly",
               "cannot have a read-only root for a namespaced root user; choose one of them");
    list_each (namespace, config->linux.namespaces)
        if (namespace->path && !text_is(namespace->type, "network"))
            REFUSE("linux.namespaces",
                   "has a kernel for each container, so it cannot join a %s namespace; "
                   "give the container its own",
                   namespace->type);
    if (config->linux.time_offsets.count)
        REFUSE("linux.timeOffsets", "has no time namespaces; remove the offsets");
    if (!text_is_empty(config->domainname))
        REFUSE("domainname", "cannot set a domain name; remove it");
    if (config->linux.personality && text_is(config->linux.personality->domain, "LINUX32"))
        REFUSE("linux.personality", "has no 32-bit personality; remove it");
    list_each (entry, config->linux.sysctl)
        if (!text_after(entry->key, "net."))
            REFUSE("linux.sysctl", "cannot set %s in its kernel; remove it", entry->key);
}

/* An engine's stock profile forbids mounts, which runsc needs, and means nothing to gVisor's kernel. */
static bool is_stock_apparmor(const char *name)
{
    return text_is_one_of(name, "docker-default cri-containerd.apparmor.d") ||
           text_after(name, "containers-default-");
}

static bool is_unconfined(const char *apparmor)
{
    return text_is_empty(apparmor) || text_is(apparmor, "unconfined");
}

static void judge_labels(struct plan *plan, const struct oci_process *process)
{
    const char *apparmor = process->apparmor_profile;
    if (!text_is_empty(process->selinux_label))
        REFUSE("process.selinuxLabel", "has no SELinux; turn labels off for this container");
    if (is_unconfined(apparmor))
        return;
    if (is_stock_apparmor(apparmor))
        plan_note(plan, "gVisor's kernel takes the place of the AppArmor profile %s", apparmor);
    else
        REFUSE("process.apparmorProfile", "has no AppArmor; remove the profile %s", apparmor);
}

static void judge_checkpoints(struct plan *plan, const struct oci_config *config)
{
    if (!gvisor_is_offline(&plan->saved.profile))
        REFUSE("checkpoint",
               "can save only a container with a closed network; close it, or unset \"checkpoint\"");
    if (plan->rootfs.disposable_root_size)
        REFUSE("checkpoint", "cannot save a disposable root; choose another, or unset \"checkpoint\"");
    if (config->process.terminal)
        REFUSE("process.terminal", "cannot save a terminal; run without one, or unset \"checkpoint\"");
}

/* Debian 12 has one of these. */
static void warn_of_broken_reads(struct plan *plan)
{
    struct text version = text_new(plan->arena);
    struct error ignored; /* an engine that cannot run fails the start */
    const struct command command = {plan->saved.engine, strings_split(plan->arena, "runsc --version", ' '),
                                    (char *[]){NULL}, .output = &version, .timeout_seconds = 10};
    if (command_run(&command, &ignored) == 0 &&
        (strstr(version.bytes, "202212") || strstr(version.bytes, "202301")))
        strings_add(plan->arena, &plan->warnings,
                    "with this runsc a blocking read() of a socket fails with EAGAIN; install a newer one");
}

void gvisor_judge(struct plan *plan, const struct oci_config *config)
{
    judge_namespaces(plan, config);
    judge_labels(plan, &config->process);
    if (plan->saved.profile.checkpoint)
        judge_checkpoints(plan, config);
    const struct optional_int *pids = &config->linux.resources.pids.limit;
    if (pids->is_set && pids->value >= 0 && pids->value < LEAST_PIDS)
        REFUSE("linux.resources.pids",
               "needs %d pids or more for its own threads; raise the limit and its ceiling", LEAST_PIDS);
    if (config->linux.devices.count)
        REFUSE("linux.devices", "cannot pass in %s; remove the device", config->linux.devices.items[0].path);
    if (plan->saved.profile.mounts.allow_sockets.count)
        REFUSE("mounts", "cannot reach the host's sockets; remove mounts.allowSockets from the profile");
    if (config->linux.seccomp && !text_is_empty(config->linux.seccomp->listener_path))
        REFUSE("linux.seccomp.listenerPath", "cannot hand system calls to an agent; remove the listener");

    /* The workload's sockets are runsc's, which is root, and must not pass for the engine's resolver. */
    plan->saved.lets_root_resolve = false;
    if (gvisor_is_offline(&plan->saved.profile))
        plan_note(plan, "under gVisor a closed network is only loopback: no connection comes in either");
    else
        warn_of_broken_reads(plan);
}

/* The process reaches runsc as JSON, in which other bytes would be replaced. */
static bool are_utf8(const struct strings *texts)
{
    list_each (text, *texts)
        if (!text_is_utf8(*text))
            return false;
    return true;
}

int gvisor_check_process(const struct carriage *carriage, struct error *err)
{
    const struct oci_process *process = carriage->process;
    const char *apparmor = process->apparmor_profile;
    if (carriage->inherited_fds > STDERR_FILENO + 1)
        return error_set(err,
                         "the tier gvisor passes in only stdio; leave out --preserve-fds and LISTEN_FDS");
    if (!is_unconfined(apparmor) && !is_stock_apparmor(apparmor))
        return error_set(err, "the tier gvisor has no AppArmor; remove the profile %s", apparmor);
    if (!text_is_empty(process->selinux_label))
        return error_set(err, "the tier gvisor has no SELinux; remove the label");
    if (!are_utf8(&process->args) || !are_utf8(&process->env))
        return error_set(
            err, "the tier gvisor takes only UTF-8 arguments and variables; pass other bytes in a file");
    return 0;
}
