#include "runtime/history/lookup.h"

#include "runtime/history/docker_names.h"
#include "runtime/lifecycle/hidden_files.h"
#include "runtime/lifecycle/supervisor_client.h"
#include "runtime/network/warnings.h"
#include "runtime/plan/explanation.h"
#include "runtime/plan/policy.h"
#include "runtime/plan/surprises.h"
#include "specs/base/fd.h"

static bool open_in(const struct runtime *runtime, const char *root, const char *id,
                    struct container *container)
{
    struct error ignored;
    struct runtime *owner = memcpy(arena_new(runtime->arena, struct runtime), runtime, sizeof *runtime);
    owner->root = root;
    if (root && container_open(owner, id, CONTAINER_READ, container, &ignored) == 0)
        return true;
    container_close(container);
    return false;
}

const char *lookup_log_path(const struct runtime *runtime, const char *id, const char **mistake)
{
    auto_container struct container container = NO_CONTAINER;
    struct saved_plan saved;
    struct policy policy;
    struct error err;
    if (open_in(runtime, runtime->root, id, &container) && saved_plan_load(&container, &saved, &err) == 0 &&
        saved.audit.path)
        return saved.audit.path;
    if (policy_load(runtime->arena, runtime->policy_path, runtime->is_rootless, &policy, &err) == 0)
        return policy_audit_path(runtime->arena, &policy, runtime->is_rootless);

    /* The log is needed most when something is wrong, so we take its path from as much as can be read. */
    struct json *tree = NULL;
    struct error ignored;
    if (policy.source.bytes &&
        json_parse(runtime->arena, &policy.source, JSON_WITH_COMMENTS, &tree, &ignored) < 0)
        tree = NULL;
    policy.file.audit.path = json_member_string(json_member(tree, "audit"), "path");
    *mistake = arena_string(runtime->arena, err.message);
    return policy_audit_path(runtime->arena, &policy, runtime->is_rootless);
}

const char *lookup_id_for_name(const struct runtime *runtime, const char *word)
{
    struct string_map all = container_all(runtime);
    const char *named = string_map_get(&all, word) ? NULL : docker_names_find_id(runtime->arena, word);
    if (!named)
        return word;

    const char *mistake, *path = lookup_log_path(runtime, word, &mistake), *logged;
    bool is_logged_id =
        audit_find_id(runtime->arena, path, word, &logged, UNREAD_ERROR) == 0 && text_is(logged, word);
    return is_logged_id ? word : named;
}

/* What the log may have lost, to a full disk or to rotation, a container that still exists knows itself. */
static void ask_existing(const struct container *container, struct history *history)
{
    struct arena *arena = container->runtime->arena;
    struct saved_plan saved;
    struct error ignored;
    *history =
        (struct history){.id = container->id, .denials = json_new(arena, JSON_ARRAY), .lacks_start = true};
    if (saved_plan_load(container, &saved, &ignored) < 0)
        return;

    hidden_files_report(container);
    auto_close int denials = supervisor_ask_denials(container, CONTROL_DENIALS, &ignored);
    if (denials >= 0 && supervisor_read_denials(arena, denials, history, &ignored) == 0)
        history->lacks_start = false;
    else if (saved.audit.path)
        ignore_result(
            audit_history(arena, saved.audit.path, container->id, history, &ignored)); /* as far as it goes */
    history->profile = saved.profile_name;
    history->also_allowed = saved.also_allowed;
    history->lacks_allowed = false;
}

int lookup_container(const struct runtime *runtime, const char *prefix, struct container *container,
                     struct history *history, struct error *err)
{
    if (!open_in(runtime, runtime->root, prefix, container)) {
        prefix = lookup_id_for_name(runtime, prefix);
        const char *mistake, *path = lookup_log_path(runtime, prefix, &mistake), *id = prefix;
        bool is_logged = audit_find_id(runtime->arena, path, prefix, &id, err) == 0 &&
                         audit_history(runtime->arena, path, id, history, err) == 0;
        if (!is_logged && !err->code)
            return -1; /* the prefix is ambiguous */
        const char *root =
            is_logged && !history->lacks_start ? history->root : container_search(runtime, &id);
        if (!open_in(runtime, root, id, container))
            return is_logged ? 0 : -1;
    }
    ask_existing(container, history);
    return 0;
}

static bool was_refused(const struct json *denial)
{
    return text_is(json_member_string(denial, "verb"), "create") && json_member_string(denial, "rule") &&
           json_member_string(denial, "message");
}

/* By the profile as it is now, which is all that is left. */
static void note_unlogged_failures(const struct runtime *runtime, struct plan *plan)
{
    struct policy policy;
    struct profile profile;
    if (policy_load(plan->arena, runtime->policy_path, runtime->is_rootless, &policy, UNREAD_ERROR) == 0 &&
        policy_profile(plan->arena, &policy, plan->saved.profile_name, &profile, UNREAD_ERROR) == 0)
        add_unlogged_failures(plan->arena, &profile, &plan->notes);
}

/* The changes went with the state folder, but the log has the profile and any refusals. */
static struct json *from_log_alone(const struct runtime *runtime, struct history *history)
{
    struct arena *arena = runtime->arena;
    struct plan plan = {.arena = arena,
                        .saved.profile_name = history->profile ? history->profile : "unknown"};
    for (const struct json *denial = history->denials->first; denial; denial = denial->next) {
        const char *path = json_member_string(denial, "path");
        if (was_refused(denial))
            plan_refuse(&plan, json_member_string(denial, "rule"), path ? path : "", "%s",
                        json_member_string(denial, "message"));
    }
    if (plan.refusals.count) {
        history->denials = json_new(arena, JSON_ARRAY);
    } else {
        plan_note(&plan, "The container is deleted, and with it the list of changes to its config.");
        note_unlogged_failures(runtime, &plan);
    }
    return explanation_of_plan(&plan);
}

int lookup_explanation(const struct runtime *runtime, const char *prefix, struct json **explanation,
                       struct error *err)
{
    struct arena *arena = runtime->arena;
    struct history history;
    auto_container struct container container = NO_CONTAINER;
    if (lookup_container(runtime, prefix, &container, &history, err) < 0)
        return -1;
    if (container.folder < 0)
        *explanation = from_log_alone(runtime, &history);
    else if (explanation_load(&container, explanation, err) < 0)
        return -1;

    struct saved_plan saved;
    if (container.folder >= 0 && saved_plan_load(&container, &saved, UNREAD_ERROR) == 0)
        network_warnings_note(arena, &saved.profile, json_member(*explanation, "notes"));
    if (history.lacks_start)
        json_add(
            json_member(*explanation, "notes"), NULL,
            json_string(arena, "The audit log lacks this container's start, so denials may be missing."));
    if (history.omission)
        json_add(json_member(*explanation, "notes"), NULL, json_string(arena, history.omission));
    json_add(*explanation, "id", json_string(arena, history.id));
    json_add(*explanation, "denials", history.denials);
    return 0;
}
