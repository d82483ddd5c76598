/* What the kernel keeps for each process beside its ids and capabilities: limits, scheduling and the like. */
#pragma once

#include <sys/types.h>

#include "specs/base/names.h"
#include "specs/oci.h"

extern const struct named_value memory_policy_modes[], memory_policy_flags[];

/*
 * Called by the runtime, which has the host's privilege. It sets oomScoreAdj, and raises hard limits that the
 * process could not raise itself.
 */
must_check int attributes_grant(pid_t pid, const struct oci_process *process, struct error *err);
/*
 * Gives up what the process has from the runtime's caller and should not keep: its choice of CPUs, any
 * priority above the normal one, and flags that weaken it. A lower priority stays, as the caller meant it to.
 */
must_check int attributes_shed_inherited(struct error *err);
/*
 * Moves a child that has just started to another of our CPUs, if there is one, and then allows it all of them
 * again. A scheduler that packs a virtual machine's work onto few CPUs would have it take turns with us.
 */
void attributes_move_aside(pid_t child);
/* `cpus` is a set such as "0-3", or NULL to leave the affinity. */
must_check int attributes_set_affinity(const char *cpus, struct error *err);
/*
 * Called by the process itself, late in its set-up, because a low RLIMIT_NOFILE would break the earlier
 * steps.
 */
must_check int attributes_apply(const struct oci_process *process, const struct oci_linux *linux,
                                struct error *err);
/* The real-time policies must wait for the process to be in its cgroup, so the runtime does this last. */
must_check int attributes_set_scheduling(pid_t pid, const struct oci_process *process, struct error *err);
