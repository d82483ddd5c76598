#include "runtime/history/recall.h"

#include "runtime/plan/explanation.h"
#include "runtime/plan/policy.h"

const char *recall_log_path(const struct runtime *runtime, const char *id, struct error *err)
{
    auto_container struct container container = NO_CONTAINER;
    struct saved_plan saved;
    struct policy policy;
    if (container_open(runtime, id, CONTAINER_READ, &container, err) == 0 &&
        saved_plan_load(&container, &saved, err) == 0 && saved.audit.path)
        return saved.audit.path;
    if (policy_load(runtime->arena, runtime->policy_path, runtime->is_rootless, &policy, err) < 0)
        return NULL;
    return policy_audit_path(runtime->arena, &policy, runtime->is_rootless);
}

int recall_history(const struct runtime *runtime, const char *prefix, struct history *history,
                   struct error *err)
{
    const char *path = recall_log_path(runtime, prefix, err), *id;
    if (!path || audit_find_id(runtime->arena, path, prefix, &id, err) < 0)
        return -1;
    return audit_history(runtime->arena, path, NULL, id, history, err);
}

static bool was_refused(const struct json *denial)
{
    return text_is(json_member_string(denial, "verb"), "create") && json_member_string(denial, "rule") &&
           json_member_string(denial, "message");
}

/* The changes went with the state folder, but the log has the profile and any refusals. */
static struct json *from_log_alone(struct arena *arena, struct history *history)
{
    struct plan plan = {.arena = arena,
                        .saved.profile_name = history->profile ? history->profile : "unknown"};
    for (const struct json *denial = history->denials->first; denial; denial = denial->next) {
        const char *path = json_member_string(denial, "path");
        if (was_refused(denial))
            plan_refuse(&plan, json_member_string(denial, "rule"), path ? path : "", "%s",
                        json_member_string(denial, "message"));
    }
    if (plan.refusals.count)
        history->denials = json_new(arena, JSON_ARRAY);
    else
        plan_note(&plan, "The container is deleted, and with it the list of changes to its config.");
    return explanation_of_plan(&plan);
}

int recall_explanation(const struct runtime *runtime, const char *prefix, struct json **explanation,
                       struct error *err)
{
    struct arena *arena = runtime->arena;
    struct runtime engine = *runtime;
    struct history history = {.id = prefix, .denials = json_new(arena, JSON_ARRAY)};
    struct error missing;
    auto_container struct container container = NO_CONTAINER;
    bool is_ours = container_open(runtime, prefix, CONTAINER_READ, &container, &missing) == 0;
    const char *path = recall_log_path(runtime, prefix, err);
    bool has_history = is_ours ? path && audit_history(arena, path, NULL, prefix, &history, err) == 0
                               : recall_history(runtime, prefix, &history, err) == 0;
    if (!is_ours && !has_history)
        return -1;

    engine.root = history.root;
    if (!is_ours)
        container_close(&container);
    if (!is_ours &&
        (!engine.root || container_open(&engine, history.id, CONTAINER_READ, &container, &missing) < 0))
        *explanation = from_log_alone(arena, &history);
    else if (explanation_load(&container, explanation, err) < 0)
        return -1;
    if (!has_history || !history.profile)
        json_add(
            json_member(*explanation, "notes"), NULL,
            json_string(arena, "The audit log lacks this container's start, so denials may be missing."));
    if (history.omission)
        json_add(json_member(*explanation, "notes"), NULL, json_string(arena, history.omission));
    json_add(*explanation, "id", json_string(arena, history.id));
    json_add(*explanation, "denials", history.denials);
    return 0;
}
