/* The runtime's part in credentials: placeholders, and the container's trust. It never reads a secret. */
#pragma once

#include "runtime/lifecycle/create.h"
#include "runtime/plan/plan.h"

#define TRUST_FILE "ca.pem" /* in the state folder */

/* For each credential that has none yet. */
must_check int credentials_make_placeholders(struct arena *arena, struct saved_plan *saved,
                                             struct error *err);
must_check int credentials_check_files(const struct profile *profile, struct error *err);

/* For a reload: create has refused such a config, by the files that the policy named then. */
must_check int credentials_check_unmounted(struct arena *arena, const struct profile *profile,
                                           const struct oci_config *config, struct error *err);

/* Writes TRUST_FILE with the roots that the container trusts already. `places` gets where to show it. */
must_check int credentials_gather_roots(struct creation *creation, const struct plan *plan,
                                        struct strings *places, struct error *err);
/* Adds the broker's CA, in place of any earlier one. */
must_check int credentials_trust(const struct container *container, const struct text *certificate,
                                 struct error *err);
