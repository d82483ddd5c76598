/* Refuses configs that the tier `gvisor` could not run as they ask. */
#include "runtime/isolation/gvisor/gvisor.h"

#define LEAST_PIDS 128 /* runsc has about 50 threads before the workload forks */

/* Even with nothing allowed, pods need probes and a common localhost, and platforms need published ports. */
bool gvisor_is_offline(const struct profile *profile, bool is_in_pod)
{
    return profile_network_is_closed(profile) && !is_in_pod && profile->user != USER_SAME_IDS;
}

/* A pod's containers join its ipc and uts namespaces whether they use them or not. */
static void judge_joined(struct plan *plan, const struct oci_namespace *namespace)
{
    if (!text_is_one_of(namespace->type, plan->pod ? "network ipc uts" : "network"))
        tier_refuse(plan, "linux.namespaces",
                    "has a kernel for each container, so it cannot join a %s namespace; %s", namespace->type,
                    plan->pod && text_is(namespace->type, "pid") ? "remove shareProcessNamespace from the pod"
                                                                 : "give the container its own");
    else if (text_is(namespace->type, "ipc"))
        plan_note(plan,
                  "Under gVisor a pod's containers share /dev/shm, but no System V IPC or message queue.");
}

static void judge_namespaces(struct plan *plan, const struct facts *facts, const struct oci_config *config)
{
    bool has_our_user_namespace = plan->needs_id_range || plan->saved.ids == IDS_HOST;
    if (facts->own_uid != 0 || (oci_namespace_find(config, "user") && !has_our_user_namespace))
        tier_refuse(plan, "linux.namespaces",
                    "needs root, and no user namespace of the config's own; use a rootful engine");
    if (has_our_user_namespace && config->root.readonly)
        tier_refuse(plan, "root.readonly",
                    "cannot have a read-only root for a namespaced root user; choose one of them");
    list_each (namespace, config->linux.namespaces)
        if (namespace->path)
            judge_joined(plan, namespace);
    if (config->linux.time_offsets.count)
        tier_refuse(plan, "linux.timeOffsets", "has no time namespaces; remove the offsets");
    if (!text_is_empty(config->domainname))
        tier_refuse(plan, "domainname", "cannot set a domain name; remove it");
    if (config->linux.personality && text_is(config->linux.personality->domain, "LINUX32"))
        tier_refuse(plan, "linux.personality", "has no 32-bit personality; remove it");
    list_each (entry, config->linux.sysctl)
        if (!text_after(entry->key, "net."))
            tier_refuse(plan, "linux.sysctl", "cannot set %s in its kernel; remove it", entry->key);
}

static void judge_checkpoints(struct plan *plan, const struct oci_config *config)
{
    if (!gvisor_is_offline(&plan->saved.profile, plan->pod))
        tier_refuse(plan, "checkpoint",
                    "can save only a container with a closed network, and none in a pod; "
                    "change that, or unset \"checkpoint\"");
    if (plan->rootfs.disposable_root_size)
        tier_refuse(plan, "checkpoint",
                    "cannot save a disposable root; choose another, or unset \"checkpoint\"");
    if (config->process.terminal)
        tier_refuse(plan, "process.terminal",
                    "cannot save a terminal; run without one, or unset \"checkpoint\"");
}

void gvisor_judge_container(struct plan *plan, const struct facts *facts)
{
    const struct oci_config *config = &plan->config;
    judge_namespaces(plan, facts, config);
    if (plan->saved.profile.checkpoint)
        judge_checkpoints(plan, config);
    const struct optional_int *pids = &config->linux.resources.pids.limit;
    if (pids->is_set && pids->value >= 0 && pids->value < LEAST_PIDS)
        tier_refuse(plan, "linux.resources.pids",
                    "needs %d pids or more for its own threads; raise the limit and its ceiling", LEAST_PIDS);
    if (config->linux.devices.count)
        tier_refuse(plan, "linux.devices", "cannot pass in %s; remove the device",
                    config->linux.devices.items[0].path);
    if (config->linux.seccomp && !text_is_empty(config->linux.seccomp->listener_path))
        tier_refuse(plan, "linux.seccomp.listenerPath",
                    "cannot hand system calls to an agent; remove the listener");
    if (gvisor_is_offline(&plan->saved.profile, plan->pod))
        plan_note(plan, "under gVisor a closed network is only loopback: no connection comes in either");
    else
        plan_note(plan, "Under gVisor this container uses the host's TCP and UDP sockets, behind the gate.");
    if (plan->saved.profile.sudo)
        plan_note(plan, "gVisor ignores setuid bits, so sudo works only for root.");
    if (facts->tier.has_faulty_sockets)
        plan_warn(plan,
                  "with this runsc a blocking read() of a socket fails with EAGAIN; install a newer one");
}

/* The process reaches runsc as JSON, in which other bytes would be replaced. */
static bool are_utf8(const struct strings *texts)
{
    list_each (text, *texts)
        if (!text_is_utf8(*text))
            return false;
    return true;
}

/* An engine's stock profile forbids mounts, which runsc needs, and means nothing to gVisor's kernel. */
static bool is_stock_apparmor(const char *name)
{
    return text_is_one_of(name, "docker-default cri-containerd.apparmor.d") ||
           text_after(name, "containers-default-");
}

void gvisor_judge_process(struct plan *plan)
{
    const struct oci_process *process = &plan->config.process;
    const char *apparmor = process->apparmor_profile;
    bool has_apparmor = !text_is_empty(apparmor) && !text_is(apparmor, "unconfined");
    if (has_apparmor && is_stock_apparmor(apparmor))
        plan_note(plan, "gVisor's kernel takes the place of the AppArmor profile %s", apparmor);
    else if (has_apparmor)
        tier_refuse(plan, "process.apparmorProfile", "has no AppArmor; remove the profile %s", apparmor);
    if (!text_is_empty(process->selinux_label))
        tier_refuse(plan, "process.selinuxLabel", "has no SELinux; turn labels off for this container");
    if (!are_utf8(&process->args) || !are_utf8(&process->env))
        tier_refuse(plan, "process", "takes only UTF-8 arguments and variables; pass other bytes in a file");
}
