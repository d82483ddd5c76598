/*
 * The runtime's part in credentials: checking their files, and the container's trust. It never reads a
 * secret.
 */
#pragma once

#include "runtime/state/saved_plan.h"

must_check int credentials_check_files(const struct profile *profile, struct error *err);

/* For a reload: create has refused such a config, by the files that the policy named then. */
must_check int credentials_check_unmounted(struct arena *arena, const struct profile *profile,
                                           const struct oci_config *config, struct error *err);

/* Adds the broker's CA, in place of any earlier one. */
must_check int credentials_trust(const struct container *container, const struct text *certificate,
                                 struct error *err);
