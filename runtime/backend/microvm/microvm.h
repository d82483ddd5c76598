/* The tier `microvm` (docs/microvm.md). host/ runs in the carrier, guest/ in the machine, wire/ in both. */
#pragma once

#include "runtime/backend/backend.h"

extern const struct backend microvm_backend;

/* Whether the guest mounts one of its own, where other mounts are shared from the host. */
bool mount_is_guests_own(const struct oci_mount *mount);
/* Puts the job for the carriage's process into the carrier's environment. */
must_check int job_hand_over(struct carriage *carriage, struct error *err);

/* Runs a guest of one instruction. */
must_check int kvm_probe(struct error *err);
