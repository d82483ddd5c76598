/* The folder that a container sees as /run/agentrt. Where the profile hides it, these do nothing. */
#pragma once

#include "runtime/lifecycle/container.h"
#include "runtime/policy/verdict.h"

/* With the file of denials, which the audit log's writer fills. */
must_check int agent_folder_make(const struct container *container, const struct terms *terms,
                                 const struct oci_resources *resources, struct error *err);
must_check int agent_folder_show_limits(const struct container *container, const struct terms *terms,
                                        const struct oci_resources *resources, struct error *err);
/* At start. */
must_check int agent_folder_show_deadline(const struct container *container, const struct terms *terms,
                                          struct error *err);
