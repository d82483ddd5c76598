#include "runtime/policy/harden.h"
#include "specs/quantity.h"

#define PROFILE_ANNOTATION "io.agentrt.profile"
#define TIMEOUT_ANNOTATION "io.agentrt.timeout"

static void shorten_time_limit(struct verdict *verdict, const char *wanted)
{
    struct profile *profile = &verdict->terms.profile;
    uint64_t *limit = &profile->limits.timeout, milliseconds;
    struct error err;
    if (!*limit)
        *limit = profile->ceilings.timeout;
    if (!wanted)
        return;
    if (quantity_parse_duration(wanted, &milliseconds, &err) < 0) {
        verdict_refuse(verdict, "profile", "annotations." TIMEOUT_ANNOTATION,
                       "the annotation " TIMEOUT_ANNOTATION ": %s; correct it", err.message);
    } else if (*limit && milliseconds > *limit) {
        verdict_note(verdict,
                     "The annotation " TIMEOUT_ANNOTATION
                     " and --timeout can only shorten the time limit, which stays %s.",
                     quantity_format_duration(verdict->arena, *limit));
    } else {
        verdict_change(verdict, "timeout", "limits.timeout",
                       shape_encode(verdict->arena, &duration_shape, limit),
                       shape_encode(verdict->arena, &duration_shape, &milliseconds));
        *limit = milliseconds;
    }
}

static bool may_select(const struct policy *policy, const char *name)
{
    return policy->has_file ? strings_contain(&policy->file.selectable_profiles, name)
                            : text_is(name, "strict");
}

void choose_profile(struct verdict *verdict, const struct policy *policy, const char *operator_choice,
                    const struct string_map *annotations)
{
    struct terms *terms = &verdict->terms;
    const char *usual = policy->file.default_profile ? policy->file.default_profile : "default";
    const char *wished = string_map_get(annotations, PROFILE_ANNOTATION);
    terms->version = POLICY_VERSION;
    terms->profile_name = operator_choice ? operator_choice : usual;

    if (wished && !text_is(wished, terms->profile_name)) {
        if (operator_choice)
            verdict_note(verdict, "The annotation " PROFILE_ANNOTATION
                                  " is ignored, because the operator named a profile.");
        else if (may_select(policy, wished))
            terms->profile_name = wished;
        else
            verdict_refuse(
                verdict, "profile", "annotations." PROFILE_ANNOTATION,
                "the annotation " PROFILE_ANNOTATION
                " may not choose \"%.80s\"; add it to selectableProfiles in %s, or use the runtime agentrt-NAME",
                wished, policy->path);
    }

    struct error err;
    if (policy_profile(verdict->arena, policy, terms->profile_name, &terms->profile, &err) < 0)
        verdict_refuse(verdict, "profile", "--profile", "%s", err.message);
    else
        shorten_time_limit(verdict, string_map_get(annotations, TIMEOUT_ANNOTATION));

    const char *keys[] = {"memory", "cpus", "pids"};
    array_each (key, keys)
        if (policy_sets_limit(policy, terms->profile_name, *key))
            strings_add(verdict->arena, &verdict->demanded_limits, *key);
}
