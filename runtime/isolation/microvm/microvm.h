/*
 * The runtime's side of the tier `microvm` (docs/explanation/isolation.md). launcher/ runs in the outer root,
 * guest/ in the virtual machine, and wire/ in both.
 */
#pragma once

#include "runtime/isolation/tier.h"

extern const struct tier microvm_tier;

/*
 * Adds the boot files that a profile of the policy file names, if any, to the paths that no container gets.
 */
void microvm_add_boot_files(struct arena *arena, const struct json *profile, struct strings *paths);

/* Such as /proc. The guest mounts its own. */
bool mount_is_of_the_kernel(const struct oci_mount *mount);
/* The tier's `pass_filters`: puts the guest's job, with the filters, into the launcher's environment. */
must_check int job_hand_over(const struct plan *plan, const struct seccomp_filters *filters, int directory,
                             struct oci_process *launcher, struct error *err);

/* Checks that KVM works, by running a guest of one instruction. */
must_check int kvm_probe(struct error *err);
