/* The runtime's side of the tier `gvisor`. */
#pragma once

#include "runtime/isolation/tier.h"

extern const struct tier gvisor_tier;

void gvisor_judge_container(struct plan *plan, const struct facts *facts);
/* For init and each exec: refuses a process that would not arrive as it was asked for. */
void gvisor_judge_process(struct plan *plan);
/* If so, gVisor's own network stack serves the workload, and has only loopback. If not, the host's does. */
bool gvisor_is_offline(const struct profile *profile, bool is_in_pod);

/* The directory beside that program from which a newer runsc starts its helpers; NULL if there is none. */
const char *gvisor_helper_folder(struct arena *arena, const char *runsc);
