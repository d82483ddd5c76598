/*
 * What the three parts of the gvisor tier agree on (docs/explanation/isolation.md). The runtime plans; the
 * launcher runs runsc in the outer root; the guest starts each process under gVisor's kernel.
 */
#pragma once

#include "specs/base/address.h"

/* agentrt-gvisor run|restore|exec|checkpoint RUNSC SANDBOX NETWORK; the last is for runsc's --network. */
#define GVISOR_LAUNCHER "agentrt-gvisor"
#define GVISOR_ROOT_ACCESS "ROOT_ACCESS" /* in its environment, for runsc's --file-access */
#define GVISOR_NO_OPENAT2 "NO_OPENAT2"   /* in there too if runsc must not have that call */
/* agentrt-gvisor-guest UMASK PROGRAM [ARGUMENT...] */
#define GVISOR_GUEST "agentrt-gvisor-guest"

/* In the outer root: runsc's config but for the mounts' details, and the seccomp programs. */
#define GVISOR_PLAN "/plan.json"
#define GVISOR_FILTERS "/agentrt-seccomp"

/* A FIFO in the outer root. The launcher writes these to it, and the supervisor logs them. */
#define GVISOR_DENIALS "/denials"
#define GVISOR_CONNECTION (-1)
struct gvisor_denial {
    int32_t call; /* its number, or GVISOR_CONNECTION */
    uint32_t port;
    struct address address;
};

/* Under gVisor. The filters are each a uint32_t count, then that many instructions. */
#define GVISOR_GUEST_INSIDE "/dev/" GVISOR_GUEST
#define GVISOR_FILTERS_INSIDE "/dev" GVISOR_FILTERS

/* An exec's process is in the launcher's variables of this name and a number, where `ps` does not show it. */
#define GVISOR_PROCESS_PART "PROCESS_PART_"
