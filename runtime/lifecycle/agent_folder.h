/* The folder that a container sees as /run/agentrt. Where the profile hides it, these do nothing. */
#pragma once

#include "runtime/plan/plan.h"
#include "runtime/state/container.h"

/* With the file of denials, which the audit log's writer fills. */
must_check int agent_folder_make(const struct container *container, const struct saved_plan *saved,
                                 const struct oci_resources *resources, struct error *err);
must_check int agent_folder_show_limits(const struct container *container, const struct saved_plan *saved,
                                        const struct oci_resources *resources, struct error *err);
/* At start. */
must_check int agent_folder_show_deadline(const struct container *container, const struct saved_plan *saved,
                                          struct error *err);
