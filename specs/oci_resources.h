/* linux.resources of the OCI runtime-spec 1.3, which is also the document that `update` takes. */
#pragma once

#include "specs/shape.h"

struct oci_device_rule {
    bool allow;
    const char *type; /* "a", "b" or "c"; NULL means "a" */
    struct optional_int major, minor;
    const char *access;
};
struct oci_device_rules LIST_OF(struct oci_device_rule);

struct oci_memory {
    struct optional_int limit, reservation, swap, kernel, kernel_tcp;
    struct optional_uint swappiness;
    struct optional_bool disable_oom_killer, use_hierarchy, check_before_update;
};

struct oci_cpu {
    struct optional_uint shares, period, burst, realtime_period;
    struct optional_int quota, realtime_runtime, idle;
    const char *cpus, *mems;
};

struct oci_pids {
    struct optional_int limit;
};

struct oci_weight_device {
    int64_t major, minor;
    struct optional_uint weight, leaf_weight;
};

struct oci_throttle {
    int64_t major, minor;
    uint64_t rate;
};
struct oci_throttles LIST_OF(struct oci_throttle);

struct oci_block_io {
    struct optional_uint weight, leaf_weight;
    struct LIST_OF(struct oci_weight_device) weight_devices;
    struct oci_throttles read_bps, write_bps, read_iops, write_iops;
};

struct oci_hugepage_limit {
    const char *page_size;
    uint64_t limit;
};

struct oci_interface_priority {
    const char *name;
    uint32_t priority;
};

struct oci_network {
    struct optional_uint class_id;
    struct LIST_OF(struct oci_interface_priority) priorities;
};

struct oci_rdma {
    const char *device;
    struct oci_rdma_limits {
        struct optional_uint hca_handles, hca_objects;
    } limits;
};

struct oci_resources {
    struct oci_device_rules devices;
    struct oci_memory memory;
    struct oci_cpu cpu;
    struct oci_pids pids;
    struct oci_block_io block_io;
    struct LIST_OF(struct oci_hugepage_limit) hugepage_limits;
    struct oci_network network;
    struct LIST_OF(struct oci_rdma) rdma;
    struct string_map unified;
};

extern const struct shape oci_resources_shape;

/*
 * Engines send 0 for "not set" or "unchanged" where no kernel takes 0 as a limit. This unsets
 * those, so that the layers above see one spelling. pids.limit 0 is a limit from spec 1.3 on.
 */
void oci_resources_drop_zeros(struct oci_resources *resources, const char *oci_version);
