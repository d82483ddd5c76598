#include "runtime/plan/policy.h"

#include <errno.h>

#include "cmd/agentrt/verbs.h"
#include "runtime/history/lookup.h"
#include "runtime/history/suggestion.h"
#include "runtime/network/secret.h"
#include "runtime/network/warnings.h"
#include "runtime/plan/agents.h"
#include "runtime/plan/conflicts.h"
#include "specs/base/log.h"

/* A secret that is missing or closed to us is only a warning: the policy may be for another host or user. */
static int check_secrets(struct arena *arena, const struct profile *profile, struct strings *warnings,
                         struct error *err)
{
    list_each (credential, profile->credentials) {
        if (secret_check(credential, err) == 0)
            continue;
        if (err->code != ENOENT && err->code != EACCES)
            return -1;
        strings_add_once(arena, warnings,
                         arena_format(arena, "%s, so the secret was not checked", err->message));
    }
    return 0;
}

static void print_check_as_json(struct arena *arena, const struct policy *policy,
                                const struct strings *conflicts, const struct strings *warnings)
{
    struct strings profiles = policy_profile_names(arena, policy), agents = policy_agent_names(arena, policy);
    struct json *json = json_new(arena, JSON_OBJECT);
    json_add(json, "path", json_string(arena, policy->path));
    json_add(json, "exists", json_boolean(arena, policy->has_file));
    json_add(json, "profiles", shape_encode(arena, &strings_shape, &profiles));
    json_add(json, "agents", shape_encode(arena, &strings_shape, &agents));
    json_add(json, "conflicts", shape_encode(arena, &strings_shape, conflicts));
    json_add(json, "warnings", shape_encode(arena, &strings_shape, warnings));
    print_json(arena, json, JSON_ONE_LINE);
}

static int check(struct invocation *invocation, struct error *err)
{
    const struct runtime *runtime = &invocation->runtime;
    bool as_json = false;
    const struct option_spec options[] = {
        {"json", 0, OPTION_FLAG, &as_json, NULL, "print the result as JSON"},
        {0},
    };
    struct strings operands, warnings = {0};
    struct policy policy;
    if (verb_parse(invocation, options, &operands, err) < 0 ||
        policy_load(runtime->arena, operands.count ? operands.items[0] : runtime->policy_path,
                    runtime->is_rootless, &policy, err) < 0)
        return -1;

    const char *ambiguity = policy_workbench_warning(runtime->arena, &policy);
    if (ambiguity)
        strings_add(runtime->arena, &warnings, ambiguity);
    struct strings conflicts = conflicts_of_policy(runtime->arena, &policy, runtime->is_rootless);
    if (as_json && conflicts.count)
        print_check_as_json(runtime->arena, &policy, &conflicts, &warnings);
    else
        list_each (line, conflicts)
            printf("%s: %s\n", policy.path, *line);
    if (conflicts.count)
        return error_set(
            err, "policy %s: those profiles ask for what will not happen, and are refused; the others run",
            policy.path);

    struct strings names = policy_profile_names(runtime->arena, &policy);
    list_each (name, names) {
        struct profile profile;
        if (policy_profile(runtime->arena, &policy, *name, &profile, err) < 0 ||
            check_secrets(runtime->arena, &profile, &warnings, err) < 0)
            return error_context(err, "policy %s", policy.path);
        network_warnings(runtime->arena, &profile, &warnings);
    }
    if (as_json) {
        print_check_as_json(runtime->arena, &policy, &conflicts, &warnings);
        return 0;
    }
    list_each (warning, warnings)
        log_warning("%s", *warning);
    printf("%s: %s\nProfiles: %s\n", policy.path,
           policy.has_file ? "ok" : "no such file, so the built-in policy applies",
           strings_join(runtime->arena, &names, ", "));
    return 0;
}

static int show_profile(const struct runtime *runtime, const char *name, struct error *err)
{
    struct policy policy;
    struct profile profile;
    if (policy_load(runtime->arena, runtime->policy_path, runtime->is_rootless, &policy, err) < 0)
        return -1;
    if (!name)
        name = runtime->profile ? runtime->profile : policy.file.default_profile;
    if (policy_profile(runtime->arena, &policy, name ? name : "default", &profile, err) < 0)
        return -1;
    print_json(runtime->arena, shape_encode(runtime->arena, &profile_shape, &profile), JSON_INDENTED);
    return 0;
}

static int show_agent(const struct runtime *runtime, const char *name, struct error *err)
{
    struct policy policy;
    struct agent agent;
    if (policy_load(runtime->arena, runtime->policy_path, runtime->is_rootless, &policy, err) < 0 ||
        policy_agent(runtime->arena, &policy, name, &agent, err) < 0)
        return -1;
    print_json(runtime->arena, shape_encode(runtime->arena, &agent_shape, &agent), JSON_INDENTED);
    return 0;
}

static int show(struct invocation *invocation, struct error *err)
{
    const char *agent = NULL;
    const struct option_spec options[] = {
        {"agent", 0, OPTION_CHOICE, &agent, "AGENT", "print this preset of \"sandbox --agent\" instead"},
        IMPLIED_JSON,
        {0},
    };
    struct strings operands;
    if (verb_parse(invocation, options, &operands, err) < 0)
        return -1;
    if (agent && operands.count)
        return error_set(err, "policy show: give a profile or --agent, not both");
    return agent ? show_agent(&invocation->runtime, agent, err)
                 : show_profile(&invocation->runtime, operands.count ? operands.items[0] : NULL, err);
}

static int suggest(struct invocation *invocation, struct error *err)
{
    const struct runtime *runtime = &invocation->runtime;
    struct strings operands;
    struct policy policy;
    struct history history;
    struct suggestion suggestion;
    auto_container struct container container = NO_CONTAINER;
    if (verb_parse(invocation, (const struct option_spec[]){IMPLIED_JSON, {0}}, &operands, err) < 0 ||
        policy_load(runtime->arena, runtime->policy_path, runtime->is_rootless, &policy, err) < 0 ||
        lookup_container(runtime, operands.items[0], &container, &history, err) < 0)
        return -1;
    const char *mistake, *log = lookup_log_path(runtime, history.id, &mistake);
    struct seen_requests requests = requests_from_log(runtime->arena, log, history.id);
    if (suggestion_make(runtime->arena, &policy, &history, &requests, &suggestion, err) < 0)
        return -1;

    list_each (denial, suggestion.left_out)
        log_warning("left out: %s", text_printable(runtime->arena, *denial));
    list_each (note, suggestion.notes)
        log_warning("%s", *note);
    if (history.omission)
        log_warning("%s", history.omission);
    if (suggestion.is_empty)
        log_warning("there is nothing to add to the profile %s", history.profile);
    else
        log_warning("to use it, add it to the policy file, and select it by --profile %s or defaultProfile; "
                    "for an engine, run \"agentrt install\" again and use the runtime agentrt-%s",
                    suggestion.name, suggestion.name);
    print_json(runtime->arena, suggestion.policy_file, JSON_INDENTED);
    return 0;
}

static const struct verb check_verb = {
    "policy check", "[FILE]", "Look for mistakes in the policy file and its secrets", 0, 1, .run = check};
static const struct verb show_verb = {
    "policy show", "[PROFILE]", "Print a profile as JSON, with all that it inherits", 0, 1, .run = show};
static const struct verb suggest_verb = {
    "policy suggest", "ID", "Print a profile that would allow what a container was denied", 1, 1,
    .run = suggest};
static const struct verb *const subcommands[] = {&check_verb, &show_verb, &suggest_verb, &policy_reload_verb,
                                                 NULL};

const struct verb policy_verb = {"policy",
                                 "check|show|suggest|reload ...",
                                 "Check the policy file, or show, suggest or reload a profile",
                                 1,
                                 SIZE_MAX,
                                 VERB_TAKES_COMMAND,
                                 .run = verb_demand_subcommand,
                                 .subcommands = subcommands};
