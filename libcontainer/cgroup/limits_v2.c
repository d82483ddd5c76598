/* linux.resources in the files of cgroup v2, converted as runc converts them. */
#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

#include "libcontainer/cgroup/limits.h"

/* memory.kernel and memory.kernelTCP are left out: v2 counts both towards memory.max. */
static const struct plain_limit plain_limits[] = {
    PLAIN_LIMIT("memory.limit", memory.limit, "memory.max"),
    PLAIN_LIMIT("memory.reservation", memory.reservation, "memory.low"),
    PLAIN_LIMIT("memory.swappiness", memory.swappiness, NULL),
    PLAIN_LIMIT("cpu.burst", cpu.burst, "cpu.max.burst"),
    PLAIN_LIMIT("cpu.realtimePeriod", cpu.realtime_period, NULL),
    PLAIN_LIMIT("cpu.realtimeRuntime", cpu.realtime_runtime, NULL),
    PLAIN_LIMIT("cpu.idle", cpu.idle, "cpu.idle"),
    PLAIN_LIMIT("blockIO.leafWeight", block_io.leaf_weight, NULL),
    PLAIN_LIMIT("network.classID", network.class_id, NULL),
};

/* We compute logarithms and powers by series, so that no run pays for loading libm. */
static double binary_logarithm(uint64_t number)
{
    int whole = 63 - __builtin_clzll(number);
    double rest = (double)number / (double)(UINT64_C(1) << whole);
    double ratio = (rest - 1) / (rest + 1), power = ratio, result = whole;
    for (int n = 1; n < 40; n += 2) {
        result += 2 * power / n / M_LN2;
        power *= ratio * ratio;
    }
    return result;
}

static double power_of_ten(double x)
{
    double result = 1, term = 1;
    for (int n = 1; n < 60; n++) {
        term *= x * M_LN10 / n;
        result += term;
    }
    return result;
}

uint64_t limits_weight_of_shares(uint64_t shares)
{
    /* On logarithmic axes, the parabola through both minimums, both defaults and both maximums. */
    double x = binary_logarithm(MIN(MAX(shares, 2), 262144));
    double weight = power_of_ten((x - 1) * (x + 126) / 612);
    /* Rounds up, but not for a rounding error. */
    return (uint64_t)(weight - 1e-9) + 1;
}

static int plan_memory(const struct oci_memory *memory, struct limits *limits, struct error *err)
{
    if (memory->disable_oom_killer.value)
        return error_set(err, "memory.disableOOMKiller: cgroup v2 cannot disable it; remove it");

    /* The spec's number counts memory and swap together. v2 counts swap alone. */
    struct optional_int swap = memory->swap;
    if (swap.is_set ? swap.value == -1 : memory->limit.value == -1) {
        limits_add(limits, "memory.swap", "memory.swap.max", "max")->need = LIMIT_IF_PRESENT;
    } else if (swap.is_set) {
        if (!memory->limit.is_set)
            return error_set(err, "memory.swap: counts memory and swap together; set memory.limit too");
        int64_t alone = swap.value - memory->limit.value;
        limits_add(limits, "memory.swap", "memory.swap.max", "%" PRId64, alone)->need =
            alone == 0 ? LIMIT_IF_SWAPPING : LIMIT_REQUIRED;
    }
    return 0;
}

static void plan_cpu(const struct oci_cpu *cpu, struct limits *limits)
{
    if (cpu->shares.is_set)
        limits_add(limits, "cpu.shares", "cpu.weight", "%" PRIu64,
                   limits_weight_of_shares(cpu->shares.value));
    uint64_t period = cpu->period.is_set ? cpu->period.value : 100000;
    if (cpu->quota.value > 0)
        limits_add(limits, "cpu.quota", "cpu.max", "%" PRId64 " %" PRIu64, cpu->quota.value, period);
    else if (cpu->quota.is_set || cpu->period.is_set)
        limits_add(limits, "cpu.period", "cpu.max", "max %" PRIu64, period);
}

/* BFQ keeps the spec's range of 10 to 1000. The other schedulers share one of 1 to 10000. */
static int plan_io_weight(const char *field, const char *device, uint64_t weight, struct limits *limits,
                          struct error *err)
{
    if (weight < 10 || weight > 1000)
        return error_set(err, "%s: expected a weight from 10 to 1000, got %" PRIu64, field, weight);
    struct limit *limit = limits_add(limits, field, "io.bfq.weight", "%s %" PRIu64, device, weight);
    limit->other_file = "io.weight";
    limit->other_value = arena_format(limits->arena, "%s %" PRIu64, device, 1 + (weight - 10) * 9999 / 990);
    return 0;
}

static void plan_throttles(const struct oci_throttles *throttles, const char *field, const char *key,
                           struct limits *limits)
{
    list_each (entry, *throttles)
        limits_add(limits, field, "io.max", "%" PRId64 ":%" PRId64 " %s=%s", entry->major, entry->minor, key,
                   entry->rate ? arena_format(limits->arena, "%" PRIu64, entry->rate) : "max");
}

static int plan_block_io(const struct oci_block_io *io, struct limits *limits, struct error *err)
{
    if (io->weight.is_set && plan_io_weight("blockIO.weight", "default", io->weight.value, limits, err) < 0)
        return -1;
    list_each (entry, io->weight_devices) {
        if (entry->leaf_weight.value)
            return error_set(err, "blockIO.weightDevice: cgroup v2 has no leafWeight; remove it");
        const char *device = arena_format(limits->arena, "%" PRId64 ":%" PRId64, entry->major, entry->minor);
        if (entry->weight.value &&
            plan_io_weight("blockIO.weightDevice", device, entry->weight.value, limits, err) < 0)
            return -1;
    }
    plan_throttles(&io->read_bps, "blockIO.throttleReadBpsDevice", "rbps", limits);
    plan_throttles(&io->write_bps, "blockIO.throttleWriteBpsDevice", "wbps", limits);
    plan_throttles(&io->read_iops, "blockIO.throttleReadIOPSDevice", "riops", limits);
    plan_throttles(&io->write_iops, "blockIO.throttleWriteIOPSDevice", "wiops", limits);
    return 0;
}

static int plan_unified(const struct string_entry *entry, struct limits *limits, struct error *err)
{
    const char *key = entry->key;
    if (key[0] == '.' || !strchr(key, '.') || strpbrk(key, "/\n"))
        return error_set(err, "unified: expected a key such as \"memory.high\", got \"%.80s\"", key);
    /*
     * The other cgroup.* files are actions, not limits. Writing to cgroup.procs, for example, would move a
     * host process into the container's group.
     */
    if (text_after(key, "cgroup.") &&
        !text_is_one_of(key, "cgroup.max.depth cgroup.max.descendants cgroup.pressure"))
        return error_set(err, "unified: \"%.80s\" is not a limit; remove it", key);

    /* The kernel reads one line from each write. */
    const char *field = arena_format(limits->arena, "unified[\"%s\"]", key);
    struct strings lines = strings_split(limits->arena, entry->value, '\n');
    if (lines.count == 0)
        strings_add(limits->arena, &lines, "\n");
    list_each (line, lines)
        limits_add(limits, field, key, "%s", *line);
    return 0;
}

int limits_plan_v2(const struct oci_resources *resources, struct limits *limits, struct error *err)
{
    if (resources->network.priorities.count > 0)
        return error_set(err, "network.priorities: cgroup v2 has no such limit; remove it");
    /* Before cpu.idle: an idle group takes no weight. */
    plan_cpu(&resources->cpu, limits);
    array_each (plain, plain_limits)
        if (limits_add_plain(limits, resources, plain, "max", err) < 0)
            return -1;
    if (plan_memory(&resources->memory, limits, err) < 0 ||
        plan_block_io(&resources->block_io, limits, err) < 0)
        return -1;
    /* Last, so that it wins over the converted values. */
    list_each (entry, resources->unified)
        if (plan_unified(entry, limits, err) < 0)
            return -1;
    return 0;
}
