#include "specs/oci_resources.h"

#define F(member, key, shape) FIELD(T, member, key, shape, 0)
#define REQUIRED(member, key, shape) FIELD(T, member, key, shape, FIELD_REQUIRED)
#define WEIGHT OPTIONAL_INTEGER(0, UINT16_MAX)
#define OPTIONAL_UINT32 OPTIONAL_INTEGER(0, UINT32_MAX)
#define OR_UNLIMITED OPTIONAL_INTEGER(-1, INT64_MAX)
#define DEVICE_NUMBER INTEGER(int64_t, 0, UINT32_MAX)

/* clang-format off */
#define T struct oci_device_rule
static const struct shape device_rule = OBJECT_SHAPE(T,
    FIELD(T, allow, "allow", &bool_shape, FIELD_ALWAYS),
    F(type, "type", &string_shape),
    F(major, "major", OPTIONAL_INTEGER(-1, UINT32_MAX)),
    F(minor, "minor", OPTIONAL_INTEGER(-1, UINT32_MAX)),
    F(access, "access", &string_shape));
#undef T

#define T struct oci_memory
static const struct shape memory = OBJECT_SHAPE(T,
    F(limit, "limit", OR_UNLIMITED),
    F(reservation, "reservation", OR_UNLIMITED),
    F(swap, "swap", OR_UNLIMITED),
    F(kernel, "kernel", OR_UNLIMITED),
    F(kernel_tcp, "kernelTCP", OR_UNLIMITED),
    F(swappiness, "swappiness", &optional_uint_shape),
    F(disable_oom_killer, "disableOOMKiller", &optional_bool_shape),
    F(use_hierarchy, "useHierarchy", &optional_bool_shape),
    F(check_before_update, "checkBeforeUpdate", &optional_bool_shape));
#undef T

#define T struct oci_cpu
static const struct shape cpu = OBJECT_SHAPE(T,
    F(shares, "shares", &optional_uint_shape),
    F(quota, "quota", OR_UNLIMITED),
    F(burst, "burst", &optional_uint_shape),
    F(period, "period", &optional_uint_shape),
    F(realtime_runtime, "realtimeRuntime", OR_UNLIMITED),
    F(realtime_period, "realtimePeriod", &optional_uint_shape),
    F(cpus, "cpus", &string_shape),
    F(mems, "mems", &string_shape),
    F(idle, "idle", &optional_int_shape));
#undef T

#define T struct oci_pids
static const struct shape pids = OBJECT_SHAPE(T, F(limit, "limit", &optional_int_shape));
#undef T

#define T struct oci_weight_device
static const struct shape weight_device = OBJECT_SHAPE(T,
    REQUIRED(major, "major", DEVICE_NUMBER),
    REQUIRED(minor, "minor", DEVICE_NUMBER),
    F(weight, "weight", WEIGHT),
    F(leaf_weight, "leafWeight", WEIGHT));
#undef T

#define T struct oci_throttle
static const struct shape throttle = OBJECT_SHAPE(T,
    REQUIRED(major, "major", DEVICE_NUMBER),
    REQUIRED(minor, "minor", DEVICE_NUMBER),
    REQUIRED(rate, "rate", &uint64_shape));
#undef T

#define T struct oci_block_io
static const struct shape block_io = OBJECT_SHAPE(T,
    F(weight, "weight", WEIGHT),
    F(leaf_weight, "leafWeight", WEIGHT),
    F(weight_devices, "weightDevice", ARRAY_OF(&weight_device)),
    F(read_bps, "throttleReadBpsDevice", ARRAY_OF(&throttle)),
    F(write_bps, "throttleWriteBpsDevice", ARRAY_OF(&throttle)),
    F(read_iops, "throttleReadIOPSDevice", ARRAY_OF(&throttle)),
    F(write_iops, "throttleWriteIOPSDevice", ARRAY_OF(&throttle)));
#undef T

#define T struct oci_hugepage_limit
static const struct shape hugepage_limit = OBJECT_SHAPE(T,
    REQUIRED(page_size, "pageSize", &string_shape),
    REQUIRED(limit, "limit", &uint64_shape));
#undef T

#define T struct oci_interface_priority
static const struct shape interface_priority = OBJECT_SHAPE(T,
    REQUIRED(name, "name", &string_shape),
    REQUIRED(priority, "priority", &uint32_shape));
#undef T

#define T struct oci_network
static const struct shape network = OBJECT_SHAPE(T,
    F(class_id, "classID", OPTIONAL_UINT32),
    F(priorities, "priorities", ARRAY_OF(&interface_priority)));
#undef T

#define T struct oci_rdma_limits
static const struct shape rdma_limits = OBJECT_SHAPE(T,
    F(hca_handles, "hcaHandles", OPTIONAL_UINT32),
    F(hca_objects, "hcaObjects", OPTIONAL_UINT32));
#undef T

#define T struct oci_resources
const struct shape oci_resources_shape = OBJECT_SHAPE(T,
    F(devices, "devices", ARRAY_OF(&device_rule)),
    F(memory, "memory", &memory),
    F(cpu, "cpu", &cpu),
    F(pids, "pids", &pids),
    F(block_io, "blockIO", &block_io),
    F(hugepage_limits, "hugepageLimits", ARRAY_OF(&hugepage_limit)),
    F(network, "network", &network),
    F(rdma, "rdma", MAP_OF(struct oci_rdma, &rdma_limits)),
    F(unified, "unified", &string_map_shape));
#undef T
/* clang-format on */

#define DROP_ZERO(optional) ((optional).is_set = (optional).is_set && (optional).value != 0)

void oci_resources_drop_zeros(struct oci_resources *resources, const char *oci_version)
{
    DROP_ZERO(resources->memory.limit);
    DROP_ZERO(resources->memory.reservation);
    DROP_ZERO(resources->memory.swap);
    DROP_ZERO(resources->memory.kernel);
    DROP_ZERO(resources->memory.kernel_tcp);
    DROP_ZERO(resources->cpu.shares);
    DROP_ZERO(resources->cpu.quota);
    DROP_ZERO(resources->cpu.period);
    DROP_ZERO(resources->cpu.realtime_runtime);
    DROP_ZERO(resources->cpu.realtime_period);
    DROP_ZERO(resources->block_io.weight);
    DROP_ZERO(resources->block_io.leaf_weight);
    DROP_ZERO(resources->network.class_id);
    if (strverscmp(oci_version, "1.3") < 0)
        DROP_ZERO(resources->pids.limit);
    /* Go spells "no preference" as -1 in this unsigned field. */
    if (resources->memory.swappiness.value == UINT64_MAX)
        resources->memory.swappiness.is_set = false;
    if (text_is_empty(resources->cpu.cpus))
        resources->cpu.cpus = NULL;
    if (text_is_empty(resources->cpu.mems))
        resources->cpu.mems = NULL;
}
