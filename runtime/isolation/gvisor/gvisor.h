/* The runtime's side of the gvisor tier. */
#pragma once

#include "runtime/isolation/backend.h"

extern const struct backend gvisor_backend;

void gvisor_judge(struct plan *plan, const struct oci_config *config);
/* For init and each exec: fails if the process would not arrive as it was asked for. */
must_check int gvisor_check_process(const struct carriage *carriage, struct error *err);
/* If so, gVisor's own network stack serves the workload, and has only loopback. */
bool gvisor_is_offline(const struct profile *profile);
