/* linux.resources in the files of cgroup v1, which the spec was modelled on. */
#include <inttypes.h>

#include "libcontainer/cgroup/limits.h"

/* memory.kernel is left out: the spec advises against it, and Linux has dropped the limit. */
static const struct plain_limit plain_limits[] = {
    PLAIN_LIMIT("memory.limit", memory.limit, "memory.limit_in_bytes"),
    PLAIN_LIMIT("memory.reservation", memory.reservation, "memory.soft_limit_in_bytes"),
    PLAIN_LIMIT("memory.kernelTCP", memory.kernel_tcp, "memory.kmem.tcp.limit_in_bytes"),
    PLAIN_LIMIT("memory.swappiness", memory.swappiness, "memory.swappiness"),
    PLAIN_LIMIT("cpu.shares", cpu.shares, "cpu.shares"),
    PLAIN_LIMIT("cpu.period", cpu.period, "cpu.cfs_period_us"),
    PLAIN_LIMIT("cpu.quota", cpu.quota, "cpu.cfs_quota_us"),
    PLAIN_LIMIT("cpu.burst", cpu.burst, "cpu.cfs_burst_us"),
    PLAIN_LIMIT("cpu.realtimePeriod", cpu.realtime_period, "cpu.rt_period_us"),
    PLAIN_LIMIT("cpu.realtimeRuntime", cpu.realtime_runtime, "cpu.rt_runtime_us"),
    PLAIN_LIMIT("cpu.idle", cpu.idle, "cpu.idle"),
    PLAIN_LIMIT("blockIO.leafWeight", block_io.leaf_weight, "blkio.leaf_weight"),
    PLAIN_LIMIT("network.classID", network.class_id, "net_cls.classid"),
};

static void plan_memory(const struct oci_memory *memory, struct limits *limits)
{
    /* The memory limit cannot be lifted while one on memory and swap together remains. */
    struct optional_int swap =
        !memory->swap.is_set && memory->limit.value == -1 ? memory->limit : memory->swap;
    if (swap.is_set) {
        struct limit *limit =
            limits_add(limits, "memory.swap", "memory.memsw.limit_in_bytes", "%" PRId64, swap.value);
        if (swap.value == -1)
            limit->need = LIMIT_IF_PRESENT;
        else if (swap.value == memory->limit.value)
            limit->need = LIMIT_IF_SWAPPING;
    }
    if (memory->disable_oom_killer.value)
        limits_add(limits, "memory.disableOOMKiller", "memory.oom_control", "1");
}

static void plan_throttles(const struct oci_throttles *throttles, const char *field, const char *file,
                           struct limits *limits)
{
    list_each (entry, *throttles)
        limits_add(limits, field, file, "%" PRId64 ":%" PRId64 " %" PRIu64, entry->major, entry->minor,
                   entry->rate);
}

static void or_with_bfq(struct limit *limit, const char *file)
{
    limit->other_file = file;
    limit->other_value = limit->value;
}

static void plan_block_io(const struct oci_block_io *io, struct limits *limits)
{
    if (io->weight.is_set)
        or_with_bfq(limits_add(limits, "blockIO.weight", "blkio.weight", "%" PRIu64, io->weight.value),
                    "blkio.bfq.weight");
    list_each (entry, io->weight_devices) {
        const char *field = "blockIO.weightDevice";
        const char *device = arena_format(limits->arena, "%" PRId64 ":%" PRId64, entry->major, entry->minor);
        if (entry->weight.value)
            or_with_bfq(
                limits_add(limits, field, "blkio.weight_device", "%s %" PRIu64, device, entry->weight.value),
                "blkio.bfq.weight_device");
        if (entry->leaf_weight.value)
            limits_add(limits, field, "blkio.leaf_weight_device", "%s %" PRIu64, device,
                       entry->leaf_weight.value);
    }
    plan_throttles(&io->read_bps, "blockIO.throttleReadBpsDevice", "blkio.throttle.read_bps_device", limits);
    plan_throttles(&io->write_bps, "blockIO.throttleWriteBpsDevice", "blkio.throttle.write_bps_device",
                   limits);
    plan_throttles(&io->read_iops, "blockIO.throttleReadIOPSDevice", "blkio.throttle.read_iops_device",
                   limits);
    plan_throttles(&io->write_iops, "blockIO.throttleWriteIOPSDevice", "blkio.throttle.write_iops_device",
                   limits);
}

int limits_plan_v1(const struct oci_resources *resources, struct limits *limits, struct error *err)
{
    if (resources->unified.count > 0)
        return error_set(err, "unified: needs cgroup v2, and the container has none; remove it");
    /* The kernel would take the nearest value that it allows, and say nothing. */
    struct optional_uint shares = resources->cpu.shares;
    if (shares.is_set && (shares.value < 2 || shares.value > 262144))
        return error_set(err, "cpu.shares: expected 2 to 262144, got %" PRIu64, shares.value);

    array_each (plain, plain_limits)
        if (limits_add_plain(limits, resources, plain, "-1", err) < 0)
            return -1;
    plan_memory(&resources->memory, limits);
    plan_block_io(&resources->block_io, limits);
    list_each (entry, resources->network.priorities) {
        if (!*entry->name || strpbrk(entry->name, " \t\n"))
            return error_set(err, "network.priorities: \"%.80s\" is not the name of an interface",
                             entry->name);
        limits_add(limits, "network.priorities", "net_prio.ifpriomap", "%s %" PRIu32, entry->name,
                   entry->priority);
    }
    return 0;
}
