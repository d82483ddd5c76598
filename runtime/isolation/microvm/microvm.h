/* The tier `microvm` (docs/microvm.md). host/ runs in the carrier, guest/ in the machine, wire/ in both. */
#pragma once

#include "runtime/isolation/backend.h"

extern const struct backend microvm_backend;

/* Those that a profile of the policy file names, if any. No container may be given them. */
void microvm_add_boot_files(struct arena *arena, const struct json *profile, struct strings *paths);

/* Such as /proc. The guest mounts its own. */
bool mount_is_of_the_kernel(const struct oci_mount *mount);
/* Puts the job for the carriage's process into the carrier's environment. */
must_check int job_hand_over(struct carriage *carriage, struct error *err);

/* Runs a guest of one instruction. */
must_check int kvm_probe(struct error *err);
