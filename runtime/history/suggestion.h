/* From what a container was denied, and the requests that it made, to the smallest profile that allows them.
 * Pure. */
#pragma once

#include "runtime/audit/reader.h"
#include "runtime/history/requests.h"
#include "runtime/plan/policy.h"

struct suggestion {
    struct json *policy_file; /* with one profile, which extends the container's, or workbench */
    const char *name;         /* of that profile */
    bool is_empty;
    struct strings left_out; /* the denials that it does not answer, as sentences */
    struct strings notes;
};

must_check int suggestion_make(struct arena *arena, const struct policy *policy,
                               const struct history *history, const struct seen_requests *requests,
                               struct suggestion *suggestion, struct error *err);
