/* A config to start from: a shell in "rootfs", with the usual namespaces, mounts and masks. */
#pragma once

#include "specs/oci.h"

/* What the host's kernel shows in /proc and /sys that no container should read, or write. */
#define USUAL_MASKED_PATHS                                                                                   \
    "/proc/acpi /proc/asound /proc/interrupts /proc/kcore /proc/keys /proc/latency_stats /proc/sched_debug " \
    "/proc/scsi /proc/timer_list /proc/timer_stats /sys/devices/virtual/powercap /sys/firmware"
#define USUAL_READONLY_PATHS "/proc/bus /proc/fs /proc/irq /proc/sys /proc/sysrq-trigger"
#define EXAMPLE_CAPABILITIES "CAP_AUDIT_WRITE CAP_KILL CAP_NET_BIND_SERVICE"

struct oci_config oci_example(struct arena *arena);
/* Makes that user the root of a user namespace. */
void oci_example_make_rootless(struct arena *arena, struct oci_config *config, uint32_t uid, uint32_t gid);
