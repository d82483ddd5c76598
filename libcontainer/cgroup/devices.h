/* Device rules, reduced to the one form that v1, eBPF and systemd all enforce. Private to this module. */
#pragma once

#include <linux/bpf.h>

#include "libcontainer/cgroup/cgroup.h"

#define DEVICE_ANY (-1)

struct device_range {
    char type;            /* 'b' or 'c' */
    int64_t major, minor; /* or DEVICE_ANY */
    unsigned access;      /* BPF_DEVCG_ACC_* */
};

struct device_filter {
    bool allows_by_default;
    struct LIST_OF(struct device_range) exceptions;
};

/* Starts from "deny all". Refuses rules that the form cannot hold, which v1 would skip in silence. */
must_check int device_filter_plan(struct arena *arena, const struct oci_device_rules *rules,
                                  struct device_filter *filter, struct error *err);
/* As "rwm". */
const char *device_access_text(struct arena *arena, unsigned access);
/* As "c 136:* rwm". */
const char *device_range_text(struct arena *arena, const struct device_range *range);

/* Enforces the filter on a v2 directory, for as long as the directory exists. */
must_check int device_filter_attach(const char *folder, const struct device_filter *filter,
                                    struct error *err);
