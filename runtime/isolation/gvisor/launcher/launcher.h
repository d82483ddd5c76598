/* agentrt-gvisor, which runs in the outer root: as its pid 1, and once more for each exec. */
#pragma once

#include <sched.h>

#include "runtime/isolation/gvisor/protocol.h"
#include "specs/oci.h"

#define LAUNCHER_BUNDLE "/tmp/bundle"
/* If it exists, it names a folder in the host's memory, which a checkpoint would lose. */
#define LAUNCHER_UNSAVED LAUNCHER_BUNDLE "/unsaved"

struct launcher {
    struct arena *arena;
    const char *verb, *runsc, *sandbox, *network;
    struct oci_config plan, config; /* of pid 1: what the runtime gave, and what runsc gets */
    cpu_set_t cpus;                 /* all that we may use, while runsc is shown fewer; else empty */
};

int launcher_main(int argc, char **argv);
/* Leaves the host's user namespace, and writes runsc's bundle. */
must_check int launcher_prepare(struct launcher *launcher, struct error *err);

/* Starts the reader of the log that runsc writes with these flags, and returns a pidfd for it. */
must_check int kernel_log_start(struct launcher *launcher, struct error *err);
const char *kernel_log_flags(const struct launcher *launcher);
/* Once the sandbox has ended: lets the reader pass on the last lines. */
void kernel_log_drain(int reader);
must_check bool kernel_log_parse(const char *line, struct gvisor_denial *denial);

/* Has the sandbox that runsc starts next report the container's limits as its memory and its CPUs. */
must_check int launcher_show_limits(struct launcher *launcher, struct error *err);
/* Once it runs: lets it use any of the container's CPUs again. */
must_check int launcher_release_cpus(struct launcher *launcher, struct error *err);
