/* What a session is to run. The runtime writes it, and the launcher passes it on unread. */
#pragma once

#include "specs/oci.h"

/* In the launcher's environment, in numbered pieces, because the kernel limits each variable. */
#define JOB_VARIABLE "AGENTRT_JOB_%zu"
/* On the kernel's command line, and so in the environment of its init. */
#define CACHED_FILES_VARIABLE "AGENTRT_CACHED_FILES"
#define JOB_SHARE_TAG "workload"
#define JOB_PORT_NUMBER "1"

/* From the range that RFC 7335 keeps for links within one host, so that it hides no real network. */
#define LINK_NETWORK "192.0.0.0/29"
#define LINK_MASK "255.255.255.248"
#define LINK_HOST "192.0.0.2" /* stands for the outer root's 127.0.0.1 */
#define LINK_UNUSED "192.0.0.3"
#define LINK_GUEST "192.0.0.4"

/* Compiled on the host, which has a cache and is not emulated. */
struct job_filter {
    uint32_t flags;
    struct LIST_OF(uint64_t) instructions;
};

struct job {
    /* The root and the binds' sources are paths in the shared tree. */
    struct oci_config config;
    struct LIST_OF(struct job_filter) filters;
    const char *wrapper;
};

extern const struct shape job_shape;
