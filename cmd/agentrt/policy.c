#include "runtime/plan/policy.h"

#include <errno.h>

#include "cmd/agentrt/policy_reload.h"
#include "cmd/agentrt/verbs.h"
#include "runtime/history/recall.h"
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

static int check(const struct runtime *runtime, const char *file, struct error *err)
{
    struct policy policy;
    if (policy_load(runtime->arena, file ? file : runtime->policy_path, runtime->is_rootless, &policy, err) <
        0)
        return -1;
    struct strings conflicts = conflicts_of_policy(runtime->arena, &policy, runtime->is_rootless);
    list_each (line, conflicts)
        printf("%s: %s\n", policy.path, *line);
    if (conflicts.count)
        return error_set(
            err, "policy %s: those profiles ask for what will not happen, and are refused; the others run",
            policy.path);
    struct strings names = policy_profile_names(runtime->arena, &policy), warnings = {0};
    list_each (name, names) {
        struct profile profile;
        if (policy_profile(runtime->arena, &policy, *name, &profile, err) < 0 ||
            check_secrets(runtime->arena, &profile, &warnings, err) < 0)
            return error_context(err, "policy %s", policy.path);
        network_warnings(runtime->arena, &profile, &warnings);
    }
    list_each (warning, warnings)
        log_warning("%s", *warning);
    printf("%s: %s\nProfiles: %s\n", policy.path,
           policy.has_file ? "ok" : "no such file, so the built-in policy applies",
           strings_join(runtime->arena, &names, ", "));
    return 0;
}

static int show(const struct runtime *runtime, const char *name, struct error *err)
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

static int suggest(const struct runtime *runtime, const char *id, struct error *err)
{
    struct policy policy;
    struct history history;
    struct suggestion suggestion;
    auto_container struct container container = NO_CONTAINER;
    if (!id)
        return error_set(err, "policy suggest: give a container's id");
    if (policy_load(runtime->arena, runtime->policy_path, runtime->is_rootless, &policy, err) < 0 ||
        recall_container(runtime, id, &container, &history, err) < 0)
        return -1;
    const char *mistake, *log = recall_log_path(runtime, history.id, &mistake);
    struct seen_requests requests = requests_recall(runtime->arena, log, history.id);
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
        log_warning("to use it, add it to the policy file, and select it by --profile %s or defaultProfile",
                    suggestion.name);
    print_json(runtime->arena, suggestion.policy_file, JSON_INDENTED);
    return 0;
}

static const struct {
    const char *name;
    int (*run)(const struct runtime *runtime, const char *operand, struct error *err);
} actions[] = {{"check", check}, {"show", show}, {"suggest", suggest}, {"reload", policy_reload}};

static int policy(struct invocation *invocation, struct error *err)
{
    struct strings operands;
    const char *agent = NULL;
    bool is_for_all = false;
    const struct option_spec options[] = {
        {"agent", 0, OPTION_CHOICE, &agent, "NAME", "for show: the preset of \"sandbox --agent\""},
        {"all", 0, OPTION_FLAG, &is_for_all, NULL, "for reload: every running container"},
        {0},
    };
    if (verb_parse(invocation, options, &operands, err) < 0)
        return -1;
    if (agent && (operands.count > 1 || !text_is(operands.items[0], "show")))
        return error_set(err,
                         "policy: --agent is for show, with no profile: agentrt policy show --agent NAME");
    if (is_for_all && (operands.count > 1 || !text_is(operands.items[0], "reload")))
        return error_set(err, "policy: --all is for reload, with no id: agentrt policy reload --all");
    if (is_for_all)
        return policy_reload_all(&invocation->runtime, err);
    if (agent)
        return show_agent(&invocation->runtime, agent, err);
    array_each (action, actions)
        if (text_is(action->name, operands.items[0]))
            return action->run(&invocation->runtime, operands.count > 1 ? operands.items[1] : NULL, err);
    return error_set(err, "policy: unknown action \"%.80s\"; usage: agentrt policy %s", operands.items[0],
                     policy_verb.operands);
}

const struct verb policy_verb = {"policy",
                                 "check [FILE] | show [PROFILE] | suggest ID | reload ID|--all",
                                 "Check a policy file; show, suggest or reload a profile",
                                 1,
                                 2,
                                 .run = policy};
