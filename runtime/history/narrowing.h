/* From the requests of a run to the rules of network.requests that allow little else. Pure. */
#pragma once

#include "runtime/history/requests.h"
#include "specs/policy.h"

/*
 * Replaces each rule that has only `hosts`. A host that was read gets GET and HEAD, and any other method its
 * own rule with the paths that it was used on. A host that had no request keeps its rule. Nothing is allowed
 * that was not before. Returns the entries of `hosts` that it narrowed.
 */
struct strings narrow_request_rules(struct arena *arena, const struct seen_requests *seen,
                                    struct request_rules *rules);
/* Whether the policy's parser takes a rule that was made of a workload's words. */
bool request_rule_is_valid(struct arena *arena, const struct request_rule *rule);
