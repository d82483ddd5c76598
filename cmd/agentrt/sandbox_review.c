#include "cmd/agentrt/sandbox_review.h"

#include <unistd.h>

#include "cmd/agentrt/review_report.h"
#include "cmd/agentrt/sandbox_sessions.h"
#include "runtime/sandbox/agent.h"
#include "runtime/sandbox/capture.h"
#include "runtime/sandbox/leftovers.h"
#include "runtime/sandbox/session.h"
#include "runtime/state/workspaces.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/log.h"
#include "specs/base/path.h"

int print_valid_json(struct arena *arena, const struct json *json, struct error *err)
{
    struct text text = json_format(arena, json, JSON_ONE_LINE);
    text_add(&text, "\n");
    const char *line = text_as_utf8(arena, &text);
    return capture_write(STDOUT_FILENO, line, strlen(line)) < 0 ? error_errno(err, "write the output") : 0;
}

struct json *changes_as_json(const struct review *review)
{
    struct json *list = json_new(review->arena, JSON_ARRAY);
    list_each (change, review->changes)
        if (review_lists(change))
            add_change_as_json(review->arena, list, change);
    return list;
}

size_t count_changes(const struct review *review)
{
    size_t count = 0;
    list_each (change, review->changes)
        count += review_lists(change);
    return count;
}

static const char *held_changes_of(const struct runtime *runtime, const char *workspace)
{
    const char *held =
        workspace ? workspace_held_path(runtime->arena, runtime->is_rootless, workspace) : NULL;
    return held && access(held, F_OK) == 0 ? held : NULL;
}

/* The nearest directory at or above `path` that has held changes, or NULL. */
static const char *find_workspace(const struct runtime *runtime, const char *path)
{
    while (path && !held_changes_of(runtime, path))
        path = text_is(path, "/") ? NULL : path_parent(runtime->arena, path);
    return path;
}

/* With --agent, all that the caller gave are paths, and the agent's session goes before them. */
static int add_agents_session(const struct runtime *runtime, const char *agent, struct strings *operands,
                              struct error *err)
{
    struct strings all = {0};
    if (!agent)
        return 0;
    if (agent_find_session(runtime, agent, list_add(runtime->arena, &all), err) < 0)
        return -1;
    list_append(runtime->arena, &all, *operands);
    *operands = all;
    return 0;
}

/*
 * Turns the first operand of `diff` or `apply` into a review folder. Paths follow it. The order is that in
 * which a workload has least say: a session's name, a workspace, which stands for its held changes, and a
 * folder.
 */
static int find_review_folder(const struct invocation *invocation, const struct strings *operands,
                              const char **folder, struct error *err)
{
    const struct runtime *runtime = &invocation->runtime;
    struct arena *arena = runtime->arena;
    const char *named = operands->count ? operands->items[0] : ".", *path = file_real_path(arena, named);
    /* A sandbox that ended with nobody in it still has its changes in its state directory. */
    leftovers_clear(runtime);
    *folder = named;
    if (operands->count &&
        session_find_review(runtime, invocation->verb == &sandbox_apply_verb, folder, err) < 0)
        return -1;
    if (*folder != named)
        return 0;

    const char *workspace = find_workspace(runtime, path);
    if (workspace && (!operands->count || text_is(workspace, path))) {
        *folder = held_changes_of(runtime, workspace);
        return 0;
    }
    if (!operands->count || access(path_from(arena, named, ".git"), F_OK) == 0)
        return error_set(
            err,
            "no changes are held for %s; for a review, name its session or its folder, or add --agent AGENT",
            operands->count ? named : "this directory");
    /* A workload could have made it, with a record that names any directory as the place to apply to. */
    if (workspace)
        return error_set(
            err,
            "%s lies in the workspace %s, so it is not taken for a review; for held changes, name the workspace and then the path; if it is a review of yours, move it out",
            named, workspace);
    return 0;
}

static int open_review(const struct invocation *invocation, const struct strings *operands,
                       __typeof__(review_open) *open_folder, struct review *review, struct error *err)
{
    const char *folder;
    if (find_review_folder(invocation, operands, &folder, err) < 0 ||
        open_folder(invocation->runtime.arena, folder, review, err) < 0)
        return -1;
    struct strings paths = {0};
    for (size_t i = 1; i < operands->count; i++)
        strings_add(review->arena, &paths, operands->items[i]);
    return review_select(review, &paths, err);
}

static int diff(struct invocation *invocation, struct error *err)
{
    bool as_json = false, is_summary = false, is_unfolded = false;
    const char *agent = NULL;
    const struct option_spec options[] = {
        AGENT_OPTION(&agent),
        {"summary", 0, OPTION_FLAG, &is_summary, NULL, "list the changes, and leave the patch out"},
        {"all", 0, OPTION_FLAG, &is_unfolded, NULL, "also list Git's own files, and those that Git ignores"},
        {"json", 0, OPTION_FLAG, &as_json, NULL, "print the list of changes as JSON"},
        {0},
    };
    struct strings operands;
    struct review review;
    struct change_view *views;
    if (verb_parse(invocation, options, &operands, err) < 0 ||
        add_agents_session(&invocation->runtime, agent, &operands, err) < 0 ||
        open_review(invocation, &operands, review_open, &review, err) < 0)
        return -1;
    if (review_was_interrupted(&review))
        log_warning(
            "an apply of %s did not finish; each change is applied whole or not at all, and these are "
            "left: apply again",
            text_printable(review.arena, review.path));
    if (review_show_begin(&review, &views, err) < 0)
        return -1;
    if (as_json)
        return print_valid_json(review.arena, review_as_json(&review, views), err);
    print_review(&review, views, (struct report_options){!is_summary, is_unfolded});
    return 0;
}

static void print_applied(const struct review *review, struct apply_options options)
{
    size_t applied = 0, unselected = 0;
    bool has_protected = false;
    list_each (change, review->changes) {
        applied += change->is_applied;
        unselected += !change->is_selected && !change->is_dropped;
        if (change->is_applied && (change->note || (change->is_merged && !change->git_role)))
            print_change(review, "applied", change);
        if (change->is_selected && !change->is_applied && (!change->is_dropped || change->note)) {
            print_change(review, "skipped", change);
            has_protected = has_protected || (change->is_protected && !options.with_protected);
        }
    }
    printf("Applied %zu of %zu changes.%s\n", applied, count_changes(review),
           has_protected ? " Read the protected ones, then add --protected." : "");
    if (unselected)
        printf("Changes to other paths, still in the review: %zu.\n", unselected);
}

static struct json *applied_as_json(const struct review *review, const char *failure)
{
    struct arena *arena = review->arena;
    struct json *json = json_new(arena, JSON_OBJECT);
    struct json *applied = json_add(json, "applied", json_new(arena, JSON_ARRAY));
    struct json *left = json_add(json, "left", json_new(arena, JSON_ARRAY));
    list_each (change, review->changes)
        if (review_lists(change))
            add_change_as_json(arena, change->is_applied ? applied : left, change);
    json_add(json, "error", json_string(arena, failure));
    return json;
}

static int apply(struct invocation *invocation, struct error *err)
{
    struct apply_options chosen = {0};
    bool as_json = false;
    const char *agent = NULL;
    const struct option_spec options[] = {
        AGENT_OPTION(&agent),
        {"protected", 0, OPTION_FLAG, &chosen.with_protected, NULL,
         "also apply files that the host may run, such as Git hooks"},
        {"skip-conflicts", 0, OPTION_FLAG, &chosen.skips_conflicts, NULL,
         "skip files that conflict with yours, and apply the rest"},
        {"json", 0, OPTION_FLAG, &as_json, NULL, "print what was applied and what is left as JSON"},
        {0},
    };
    struct strings operands;
    struct review review;
    if (verb_parse(invocation, options, &operands, err) < 0 ||
        add_agents_session(&invocation->runtime, agent, &operands, err) < 0 ||
        open_review(invocation, &operands, review_open_to_apply, &review, err) < 0)
        return -1;
    int result = review_apply(&review, chosen, err);
    if (as_json &&
        print_valid_json(review.arena, applied_as_json(&review, result < 0 ? err->message : NULL), err) < 0)
        return -1;
    if (!as_json && result == 0)
        print_applied(&review, chosen);
    return result;
}

static int discard(struct invocation *invocation, struct error *err)
{
    const struct runtime *runtime = &invocation->runtime;
    struct strings operands;
    const char *folder, *agent = NULL;
    bool as_json = false;
    const struct option_spec options[] = {
        AGENT_OPTION(&agent),
        {"json", 0, OPTION_FLAG, &as_json, NULL, "print the result as JSON"},
        {0},
    };
    if (verb_parse(invocation, options, &operands, err) < 0)
        return -1;
    if (agent && operands.count)
        return error_set(err, "sandbox discard: --agent drops all of its changes, and takes no name or path");
    if (add_agents_session(runtime, agent, &operands, err) < 0 ||
        find_review_folder(invocation, &operands, &folder, err) < 0)
        return -1;

    const char *real = file_real_path(runtime->arena, folder);
    const char *store =
        file_real_path(runtime->arena, workspaces_store(runtime->arena, runtime->is_rootless));
    bool is_held = real && text_is(path_parent(runtime->arena, real), store);
    const char *name = operands.count ? operands.items[0] : folder;
    if (is_held ? workspaces_discard_held(real, err) < 0
                : session_drop_review(runtime, name, folder, err) < 0)
        return -1;
    struct json *json = json_new(runtime->arena, JSON_OBJECT);
    json_add(json, "path", json_string(runtime->arena, folder));
    return as_json ? print_valid_json(runtime->arena, json, err) : 0;
}

const struct verb sandbox_discard_verb = {
    "sandbox discard", "[SESSION|DIR]", "Drop a session's review, or a workspace's held changes", 0, 1,
    .run = discard};
const struct verb sandbox_diff_verb = {"sandbox diff",
                                       "[SESSION|DIR [PATH...]]",
                                       "Show a sandbox's changes that have not reached the workspace",
                                       0,
                                       SIZE_MAX,
                                       .run = diff};
const struct verb sandbox_apply_verb = {
    "sandbox apply", "[SESSION|DIR [PATH...]]", "Apply a sandbox's changes to the workspace", 0, SIZE_MAX,
    .run = apply};
