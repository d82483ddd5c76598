#include "cmd/agentrt/verbs.h"

#include <errno.h>

#include "runtime/history/lookup.h"
#include "runtime/lifecycle/reload.h"
#include "runtime/plan/policy.h"
#include "runtime/state/census.h"
#include "specs/base/log.h"

#define WHAT_CHANGES "Changes to limits and other keys take a new container."

struct outcome {
    struct arena *arena;
    struct strings reloaded;
    struct string_map failed; /* ids, each with the reason */
};

/* A container that joins the pod later takes the pause container's rules, so those must be the new ones. */
static int reload_pause(const struct container *container, struct error *err)
{
    struct saved_plan saved;
    auto_container struct container pause = NO_CONTAINER;
    if (saved_plan_load(container, &saved, err) < 0)
        return -1;
    if (!saved.pause_id ||
        container_open(container->runtime, saved.pause_id, CONTAINER_LOCK, &pause, UNREAD_ERROR) < 0 ||
        container_status(&pause) == STATUS_STOPPED)
        return 0;
    struct saved_plan its;
    if (saved_plan_load(&pause, &its, err) < 0)
        return -1;
    return text_is(its.profile_name, saved.profile_name) ? lifecycle_reload(&pause, err) : 0;
}

static int reload_named(const struct runtime *runtime, const char *id, struct outcome *outcome,
                        struct error *err)
{
    struct history history;
    auto_container struct container container = NO_CONTAINER;
    if (lookup_container(runtime, id, &container, &history, err) < 0)
        return -1;
    if (container.folder < 0)
        return error_set(err, "container %.200s does not exist any more, or was refused", history.id);
    if (container_lock(&container, err) < 0 || lifecycle_reload(&container, err) < 0)
        return -1;
    if (reload_pause(&container, err) < 0)
        log_warning("the rules are in force, but no container can join the pod: %s", err->message);
    strings_add(outcome->arena, &outcome->reloaded, container.id);
    return 0;
}

static const char *name_of(const struct container *container, const struct saved_plan *saved)
{
    if (!saved || !saved->identity.pod)
        return container->id;
    return arena_format(container->runtime->arena, "%.12s of the pod %s/%s", container->id,
                        saved->identity.namespace, saved->identity.pod);
}

static void reload_one(void *context, const struct container *listed, const struct saved_plan *saved)
{
    struct outcome *outcome = context;
    auto_container struct container container = NO_CONTAINER;
    struct error err;
    /* Anew, and locked: one that is still being created may have read the earlier file. */
    int result = container_open(listed->runtime, listed->id, CONTAINER_LOCK, &container, &err);
    bool is_gone = result < 0 ? err.code == ENOENT : !container.record.pid;
    if (result == 0 && !is_gone && lifecycle_reload(&container, &err) == 0) {
        strings_add(outcome->arena, &outcome->reloaded, arena_string(outcome->arena, listed->id));
    } else if (!is_gone && (result < 0 || container_status(&container) != STATUS_STOPPED)) {
        *list_add(outcome->arena, &outcome->failed) = (struct string_entry){
            arena_string(outcome->arena, listed->id), arena_string(outcome->arena, err.message)};
        log_warning("container %s stays as it was: %s", name_of(listed, saved), err.message);
    }
}

static int reload_all(const struct runtime *runtime, struct outcome *outcome, struct error *err)
{
    /* So that a mistake gives one message, and not one for each container. */
    struct policy policy;
    if (policy_load(runtime->arena, runtime->policy_path, runtime->is_rootless, &policy, err) < 0)
        return error_context(err, "nothing was reloaded");

    census_take(runtime, reload_one, outcome);
    return 0;
}

static void print_as_json(const struct outcome *outcome)
{
    struct arena *arena = outcome->arena;
    struct json *json = json_new(arena, JSON_OBJECT);
    json_add(json, "reloaded", shape_encode(arena, &strings_shape, &outcome->reloaded));
    struct json *failed = json_add(json, "failed", json_new(arena, JSON_ARRAY));
    list_each (entry, outcome->failed) {
        struct json *failure = json_add(failed, NULL, json_new(arena, JSON_OBJECT));
        json_add(failure, "id", json_string(arena, entry->key));
        json_add(failure, "error", json_string(arena, entry->value));
    }
    print_json(arena, json, JSON_ONE_LINE);
}

static int reload(struct invocation *invocation, struct error *err)
{
    const struct runtime *runtime = &invocation->runtime;
    bool is_for_all = false, as_json = false;
    const struct option_spec options[] = {
        {"all", 'a', OPTION_FLAG, &is_for_all, NULL, "reload every running container"},
        {"json", 0, OPTION_FLAG, &as_json, NULL, "print the result as JSON"},
        {0},
    };
    struct strings operands;
    struct outcome outcome = {runtime->arena, .reloaded = {0}};
    if (verb_parse(invocation, options, &operands, err) < 0)
        return -1;
    if (is_for_all == (operands.count > 0))
        return error_set(err, "policy reload: give the id of a running container, or --all, but not both");
    if ((is_for_all ? reload_all(runtime, &outcome, err)
                    : reload_named(runtime, operands.items[0], &outcome, err)) < 0)
        return -1;

    size_t reloaded = outcome.reloaded.count, failed = outcome.failed.count;
    if (as_json)
        print_as_json(&outcome);
    else if (is_for_all)
        printf("Reloaded \"network\" and \"credentials\" of %zu container%s. " WHAT_CHANGES "\n", reloaded,
               reloaded == 1 ? "" : "s");
    else
        puts("Reloaded \"network\" and \"credentials\". " WHAT_CHANGES);
    if (failed)
        return error_set(err, "%zu of %zu containers keep their earlier rules; see to the reasons above",
                         failed, failed + reloaded);
    return 0;
}

const struct verb policy_reload_verb = {
    "policy reload",
    "[ID]",
    "Apply the policy file's network rules and credentials to running containers",
    0,
    1,
    .run = reload};
