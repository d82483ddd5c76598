#include "runtime/plan/harden.h"
#include "specs/quantity.h"

#define PROFILE_ANNOTATION "io.agentrt.profile"
#define TIMEOUT_ANNOTATION "io.agentrt.timeout"

static void shorten_time_limit(struct plan *plan, const char *wanted)
{
    struct profile *profile = &plan->saved.profile;
    uint64_t *limit = &profile->limits.timeout, milliseconds;
    struct error err;
    if (!*limit)
        *limit = profile->ceilings.timeout;
    if (!wanted)
        return;
    if (quantity_parse_duration(wanted, &milliseconds, &err) < 0) {
        plan_refuse(plan, "profile", "annotations." TIMEOUT_ANNOTATION,
                    "the annotation " TIMEOUT_ANNOTATION ": %s; correct it", err.message);
    } else if (*limit && milliseconds > *limit) {
        plan_note(plan,
                  "The annotation " TIMEOUT_ANNOTATION
                  " and --timeout can only shorten the time limit, which stays %s.",
                  quantity_format_duration(plan->arena, *limit));
    } else {
        plan_change(plan, "timeout", "limits.timeout", shape_encode(plan->arena, &duration_shape, limit),
                    shape_encode(plan->arena, &duration_shape, &milliseconds));
        *limit = milliseconds;
    }
}

static bool may_select(const struct policy *policy, const char *name)
{
    return policy->has_file ? strings_contain(&policy->file.selectable_profiles, name)
                            : text_is(name, "strict");
}

void choose_profile(struct plan *plan, const struct policy *policy, const char *operator_choice,
                    const struct string_map *annotations)
{
    struct saved_plan *saved = &plan->saved;
    const char *usual = policy->file.default_profile ? policy->file.default_profile : "default";
    const char *wished = string_map_get(annotations, PROFILE_ANNOTATION);
    saved->version = POLICY_VERSION;
    saved->profile_name = operator_choice ? operator_choice : usual;

    if (wished && !text_is(wished, saved->profile_name)) {
        if (operator_choice)
            plan_note(plan, "The annotation " PROFILE_ANNOTATION
                            " is ignored, because the operator named a profile.");
        else if (may_select(policy, wished))
            saved->profile_name = wished;
        else
            plan_refuse(
                plan, "profile", "annotations." PROFILE_ANNOTATION,
                "the annotation " PROFILE_ANNOTATION
                " may not choose \"%.80s\"; add it to selectableProfiles in %s, or use the runtime agentrt-NAME",
                wished, policy->path);
    }

    struct error err;
    if (policy_profile(plan->arena, policy, saved->profile_name, &saved->profile, &err) < 0)
        plan_refuse(plan, "profile", "--profile", "%s", err.message);
    else
        shorten_time_limit(plan, string_map_get(annotations, TIMEOUT_ANNOTATION));

    const char *keys[] = {"memory", "cpus", "pids"};
    array_each (key, keys)
        if (policy_sets_limit(policy, saved->profile_name, *key))
            strings_add(plan->arena, &plan->demanded_limits, *key);
}
