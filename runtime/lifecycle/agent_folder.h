/* Keeps the files in a container's /run/agentrt up to date. If it has no such directory, these do nothing. */
#pragma once

#include "runtime/state/saved_plan.h"

must_check int agent_folder_show_limits(const struct container *container, const struct saved_plan *saved,
                                        const struct oci_resources *resources, struct error *err);
/* At start. */
must_check int agent_folder_show_deadline(const struct container *container, const struct saved_plan *saved,
                                          struct error *err);
