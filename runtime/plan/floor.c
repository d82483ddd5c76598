#include "runtime/plan/floor.h"

#include <inttypes.h>
#include <linux/capability.h>
#include <linux/major.h>
#include <sys/resource.h>

bool floor_forbids_capability(int number)
{
    static const int forbidden[] = {
        CAP_SYS_ADMIN,       CAP_SYS_MODULE, CAP_SYS_RAWIO, CAP_SYS_PTRACE,    CAP_SYS_BOOT,
        CAP_NET_ADMIN,       CAP_BPF,        CAP_MAC_ADMIN, CAP_MAC_OVERRIDE,  CAP_DAC_READ_SEARCH,
        CAP_PERFMON,         CAP_SYS_TIME,   CAP_SYSLOG,    CAP_AUDIT_CONTROL, CAP_CHECKPOINT_RESTORE,
        CAP_LINUX_IMMUTABLE,
    };
    array_each (capability, forbidden)
        if (*capability == number)
            return true;
    return false;
}

/* RLIMIT_NICE counts down from nice 20, so above 20 it allows negative values. */
const struct priority_limit priority_limits[PRIORITY_LIMITS] = {{"RLIMIT_RTPRIO", RLIMIT_RTPRIO, 0},
                                                                {"RLIMIT_NICE", RLIMIT_NICE, 20}};

static void refuse_priority(struct plan *plan, const char *path, const char *asked, const char *remedy)
{
    plan_refuse(plan, RULE_PRIVILEGED, path, "%s asks for %s, which runs ahead of the host's processes; %s",
                path, asked, remedy);
}

static void judge_priorities(struct plan *plan, const struct oci_process *process)
{
    const struct oci_scheduler *scheduler = process->scheduler;
    if (scheduler && text_is_one_of(scheduler->policy, "SCHED_FIFO SCHED_RR SCHED_DEADLINE"))
        refuse_priority(plan, "process.scheduler", scheduler->policy, "use SCHED_OTHER");
    else if (scheduler && scheduler->nice < 0)
        refuse_priority(plan, "process.scheduler", "a negative nice value", "use 0 or more");
    if (process->io_priority && text_is(process->io_priority->class, "IOPRIO_CLASS_RT"))
        refuse_priority(plan, "process.ioPriority", "IOPRIO_CLASS_RT", "use IOPRIO_CLASS_BE");
    /* It is the hard limit that counts, since any process can raise its soft limit that far. */
    list_each (asked, process->rlimits)
        array_each (limit, priority_limits)
            if (text_is(asked->type, limit->type) && asked->hard > limit->highest)
                refuse_priority(plan, "process.rlimits",
                                arena_format(plan->arena, "%s above %" PRIu64, limit->type, limit->highest),
                                "remove that limit (--ulimit)");
}

static const char *advise_on_capabilities(const struct plan *plan, const struct strings *forbidden)
{
    if (plan->saved.identity.pod)
        return "give kubectl debug --profile=baseline, or take privileged and capabilities.add out of the "
               "securityContext";
    if (strings_contain(forbidden, "CAP_SYS_PTRACE") && forbidden->count == 1)
        return "remove it; debuggers work without it under the profiles dev and workbench";
    return "remove --privileged or --cap-add, and use the dev profile to install packages";
}

void floor_judge_process(struct plan *plan, const struct oci_process *process)
{
    judge_priorities(plan, process);
    const struct oci_capabilities *asked = process->capabilities;
    if (!asked)
        return;
    const struct strings *sets[] = {&asked->bounding, &asked->effective, &asked->permitted,
                                    &asked->inheritable, &asked->ambient};
    struct strings found = {0};
    array_each (set, sets)
        list_each (name, **set)
            if (floor_forbids_capability(capability_number(*name)))
                strings_add_once(plan->arena, &found, *name);
    if (found.count == 0)
        return;
    const char *remedy = advise_on_capabilities(plan, &found);
    plan_refuse(plan, RULE_PRIVILEGED, "process.capabilities",
                "process.capabilities asks for %.400s, which amounts to root on the host; %s",
                strings_join(plan->arena, &found, ", "), remedy);
}

static void judge_namespaces(struct plan *plan, const struct facts *facts, const struct oci_config *config)
{
    static const struct string_entry required[] = {
        {"network", "remove --network host or hostNetwork, and publish ports instead"},
        {"pid", "remove --pid host or hostPID"},
        {"ipc", "remove --ipc host or hostIPC, and raise --shm-size instead"},
        {"mount", "list a \"mount\" namespace with no path"},
    };
    array_each (kind, required) {
        const struct oci_namespace *entry = oci_namespace_find(config, kind->key);
        if (!entry || facts->host_namespaces & namespace_kind(kind->key)->flag)
            plan_refuse(plan, RULE_HOST_NAMESPACE, "linux.namespaces",
                        "linux.namespaces shares the host's %s namespace; %s", kind->key, kind->value);
        else if (entry->path && text_is(kind->key, "mount"))
            plan_refuse(plan, RULE_HOST_NAMESPACE, "linux.namespaces",
                        "linux.namespaces joins a mount namespace, whose content cannot be checked; %s",
                        kind->value);
    }
    if ((config->hostname || config->domainname) && facts->host_namespaces & namespace_kind("uts")->flag)
        plan_refuse(plan, RULE_HOST_NAMESPACE, "hostname",
                    "hostname would rename the host, whose uts namespace is joined; remove one of the two");
}

bool floor_allows_device(const struct facts *facts, struct device_number device)
{
    list_each (allowed, facts->allowed_devices)
        if (allowed->is_block == device.is_block && allowed->major == device.major &&
            allowed->minor == device.minor)
            return true;
    return !device.is_block && rootfs_is_default_device(device.major, device.minor);
}

static void judge_device_rule(struct plan *plan, const struct facts *facts,
                              const struct oci_device_rule *rule, const char *path)
{
    /* Access "m" only lets a process make the node. That is harmless as long as it cannot be opened. */
    if (!rule->allow || text_is(rule->access, "m"))
        return;
    struct device_number device = {text_is(rule->type, "b"), rule->major.is_set ? rule->major.value : -1,
                                   rule->minor.is_set ? rule->minor.value : -1};
    /* Every engine sends a rule for the console, 5:1. It is not refused, but dropped later (harden.c). */
    bool is_console = !device.is_block && device.major == 5 && device.minor == 1;
    if (!text_is_one_of(rule->type, "b c") || device.major < 0)
        plan_refuse(
            plan, RULE_PRIVILEGED, path,
            "%s allows every device, the host's disks included; remove --privileged, and name devices in the profile's devices.allow",
            path);
    else if (!is_console && !floor_allows_device(facts, device))
        plan_refuse(plan, RULE_DEVICE, path,
                    "%s allows the device %s %" PRId64 ":%" PRId64
                    "; add its path to the profile's devices.allow",
                    path, rule->type, device.major, device.minor);
}

static void judge_devices(struct plan *plan, const struct facts *facts, const struct oci_linux *linux)
{
    struct arena *arena = plan->arena;
    list_each (device, linux->devices) {
        const char *path = arena_format(arena, "linux.devices[%zu]", list_index(linux->devices, device));
        struct device_number number = {text_is(device->type, "b"), device->major, device->minor};
        /*
         * The container's own terminals come from its devpts mount, so one that is listed here is the host's.
         */
        if (text_is_one_of(device->type, "c u") && device->major == UNIX98_PTY_SLAVE_MAJOR)
            plan_refuse(plan, RULE_DEVICE, path, "%s passes in the host's terminal %s; remove it, and use -t",
                        path, device->path);
        else if (!text_is(device->type, "p") && !floor_allows_device(facts, number))
            plan_refuse(
                plan, RULE_DEVICE, path,
                "%s passes in the device %s; add it to the profile's devices.allow, or its CDI name to devices.cdi",
                path, device->path);
    }
    list_each (rule, linux->resources.devices)
        judge_device_rule(
            plan, facts, rule,
            arena_format(arena, "linux.resources.devices[%zu]", list_index(linux->resources.devices, rule)));
    list_each (interface, linux->net_devices)
        plan_refuse(plan, RULE_DEVICE, "linux.netDevices",
                    "linux.netDevices takes the host's interface %s; use the engine's network instead",
                    interface->host_name);
}

void floor_judge(struct plan *plan, const struct facts *facts, const struct oci_config *config)
{
    floor_judge_process(plan, &config->process);
    judge_namespaces(plan, facts, config);
    floor_judge_mounts(plan, facts, config);
    judge_devices(plan, facts, &config->linux);
    if (facts->request.no_pivot)
        plan_refuse(
            plan, RULE_PRIVILEGED, "--no-pivot",
            "--no-pivot leaves the host's mounts beneath the container; move the host's root off the ramdisk");
}
