/* Chooses the profile, and applies the annotations that may narrow it. */
#include "runtime/plan/agents.h"
#include "runtime/plan/harden.h"
#include "runtime/plan/offer.h"
#include "specs/quantity.h"

#define PROFILE_ANNOTATION "io.agentrt.profile"
#define TIMEOUT_ANNOTATION "io.agentrt.timeout"

static void shorten_time_limit(struct plan *plan, const struct facts *facts, const char *wanted)
{
    struct profile *profile = &plan->saved.profile;
    uint64_t *limit = &profile->limits.timeout, milliseconds;
    struct error err;
    if (!*limit)
        *limit = profile->ceilings.timeout;
    if (!wanted)
        return;
    if (quantity_parse_duration(wanted, &milliseconds, &err) < 0) {
        plan_refuse(plan, RULE_PROFILE, "annotations." TIMEOUT_ANNOTATION,
                    "the annotation " TIMEOUT_ANNOTATION ": %s; correct it", err.message);
    } else if (*limit && milliseconds > *limit) {
        plan_advise(plan, "%s can only shorten the profile's time limit, which stays %s.",
                    facts->request.has_no_engine ? "--timeout" : "The annotation " TIMEOUT_ANNOTATION,
                    quantity_format_duration(plan->arena, *limit));
    } else {
        plan_change_value(plan, RULE_TIMEOUT, "limits.timeout", &duration_shape, limit, &milliseconds);
        *limit = milliseconds;
    }
}

/* A container that restarts in a running pod stays with the pod's profile, though the default has changed. */
static const char *choose_name(struct arena *arena, const struct facts *facts, const char *wished)
{
    const struct policy *policy = &facts->policy;
    struct offer offer = offer_for(arena, policy, facts->identity.namespace);
    if (facts->operator_choice)
        return facts->operator_choice;
    if (wished && (strings_contain(&offer.selectable, wished) || text_is(wished, offer.default_profile)))
        return wished;
    const char *of_pod = facts->pause.id && facts->identity.pod ? facts->pause.plan.profile_name : NULL;
    if (of_pod && policy_check_profile(arena, policy, of_pod, UNREAD_ERROR) == 0)
        return of_pod;
    return offer.default_profile;
}

/* A pod has one set of rules, which only a reload changes. With the file's newer ones we could not join it.
 */
static void keep_rules_of_pod(struct facts *facts)
{
    const struct saved_plan *pod = &facts->pause.plan;
    facts->keeps_older_rules = facts->pause.id && text_is(pod->profile_name, facts->profile_name) &&
                               !saved_plan_has_rules_of(pod, &facts->profile);
    if (!facts->keeps_older_rules)
        return;
    facts->profile.network = saved_plan_own_network(pod);
    facts->profile.credentials = pod->profile.credentials;
}

void facts_choose_profile(struct arena *arena, struct facts *facts, const struct string_map *annotations)
{
    const struct policy *policy = &facts->policy;
    const char *name = choose_name(arena, facts, string_map_get(annotations, PROFILE_ANNOTATION));
    facts->profile_name = name;

    struct error err;
    if (policy_profile(arena, policy, name, &facts->profile, &err) < 0)
        facts->profile_problem = arena_string(arena, err.message);
    else
        facts->conflicts = conflicts_of_profile(arena, policy, name, &facts->profile);
    keep_rules_of_pod(facts);
    const char *keys[] = {"memory", "cpus", "pids"};
    array_each (key, keys)
        if (policy_setting(arena, policy, name, arena_format(arena, "limits.%s", *key)) ||
            policy_setting(arena, policy, name, arena_format(arena, "ceilings.%s", *key)))
            strings_add(arena, &facts->demanded_limits, *key);
    if (facts->request.agent)
        agent_set_limits(arena, policy, facts->request.agent, name, &facts->profile, &facts->demanded_limits);
}

static void refuse_conflicts(struct plan *plan, const struct facts *facts)
{
    list_each (conflict, facts->conflicts) {
        bool applies = conflict->scope == CONFLICT_ALWAYS ||
                       (conflict->scope == CONFLICT_WITH_ENGINE && !facts->request.has_no_engine) ||
                       (conflict->scope == CONFLICT_WITH_OWN_IDS &&
                        choose_ids(plan->arena, facts, &plan->config) != IDS_ENGINE);
        if (applies)
            plan_refuse(plan, RULE_PROFILE, conflict->key, "profiles.%s.%s in %s: %s", facts->profile_name,
                        conflict->key, facts->policy.path, conflict->message);
    }
}

static void judge_choice(struct plan *plan, const struct facts *facts)
{
    const struct policy *policy = &facts->policy;
    const char *namespace = facts->identity.namespace;
    const char *wished = string_map_get(&plan->config.annotations, PROFILE_ANNOTATION);
    bool is_unfulfilled = wished && !text_is(wished, facts->profile_name);
    struct error err;
    if (policy->file.namespaces.count && pod_identity_is_unknown(&plan->config))
        plan_refuse(
            plan, RULE_PROFILE, "annotations",
            "CRI-O does not vouch for a pod's namespace, which \"namespaces\" in %s needs; use containerd",
            policy->path);
    else if (offer_check(plan->arena, policy, namespace, facts->profile_name, &err) < 0)
        plan_refuse(plan, RULE_PROFILE, "--profile", "%s", err.message);
    else if (is_unfulfilled && facts->operator_choice)
        plan_note(plan,
                  "The annotation " PROFILE_ANNOTATION " is ignored, because the operator named a profile.");
    else if (is_unfulfilled && offer_check(plan->arena, policy, namespace, wished, &err) < 0)
        plan_refuse(plan, RULE_PROFILE, "annotations." PROFILE_ANNOTATION, "%s", err.message);
    else if (is_unfulfilled)
        plan_refuse(plan, RULE_PROFILE, "annotations." PROFILE_ANNOTATION,
                    "the annotation " PROFILE_ANNOTATION
                    " may not choose \"%.80s\"; add it to %s in %s, or use the runtime agentrt-NAME",
                    wished, offer_for(plan->arena, policy, namespace).key, policy->path);
}

static void join_pod(struct plan *plan, const struct facts *facts)
{
    plan->saved.identity = facts->identity;
    plan->saved.pause_id = facts->pause.id;
    if (facts->keeps_older_rules)
        plan_warn(plan,
                  "its pod has older \"network\" or \"credentials\" than %s, and keeps them until "
                  "\"agentrt policy reload --all\"",
                  facts->policy.path);
    /* It starts first, so its limit would end the pod before any container had reached its own. */
    if (pod_identity_is_pause(&facts->identity) && plan->saved.profile.limits.timeout) {
        plan->saved.profile.limits.timeout = 0;
        plan_note(plan, "A pod's pause container has no time limit. Each of the others has its own.");
    }
}

void adopt_profile(struct plan *plan, const struct facts *facts)
{
    plan->saved = (struct saved_plan){POLICY_VERSION, facts->profile_name, facts->profile,
                                      facts->policy.file.audit, .policy_path = facts->policy_path};
    plan->saved.audit.path = facts->audit_path;
    plan->saved.profile.limits.disk = profile_disk_limit(&facts->profile);

    judge_choice(plan, facts);
    if (facts->profile_problem)
        plan_refuse(plan, RULE_PROFILE, "--profile", "%s", facts->profile_problem);
    else
        shorten_time_limit(plan, facts, string_map_get(&plan->config.annotations, TIMEOUT_ANNOTATION));
    const char *ambiguity = policy_workbench_warning(plan->arena, &facts->policy);
    if (ambiguity && facts->profile.user == USER_SAME_IDS)
        plan_note(plan, "Warning: %s.", ambiguity);
    join_pod(plan, facts);
    refuse_conflicts(plan, facts);
}
