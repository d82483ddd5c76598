#include "cmd/agentrt/sandbox_sessions.h"

#include "runtime/sandbox/agent.h"
#include "runtime/sandbox/sandbox.h"
#include "runtime/sandbox/snapshot.h"
#include "runtime/sandbox/snapshot_store.h"
#include "specs/base/log.h"

/* Sets `name` to the operand, or to the session of --agent. */
static int choose_name(const struct invocation *invocation, const char *agent, const struct strings *operands,
                       const char **name, struct error *err)
{
    if (!agent == !operands->count)
        return error_set(err, "%s: give either a name or --agent AGENT", invocation->verb->name);
    *name = agent ? NULL : operands->items[0];
    return agent ? agent_find_session(&invocation->runtime, agent, name, err) : 0;
}

static int end(const struct runtime *runtime, const char *name, bool removes, bool as_json, struct error *err)
{
    auto_session struct session session = NO_SESSION;
    bool was_running;
    if (session_open(runtime, name, SESSION_SALVAGE, &session, err) < 0 ||
        session_stop(&session, &was_running, err) < 0 ||
        (removes && (session_remove(&session, err) < 0 || session_finish_removals(runtime, err) < 0)))
        return -1;
    if (removes && snapshot_collect(runtime, err) < 0)
        log_warning("%s", err->message);
    if (was_running && !removes)
        session_finish_review(&session);

    struct json *json = json_new(runtime->arena, JSON_OBJECT);
    json_add(json, "name", json_string(runtime->arena, session.name));
    json_add(json, "wasRunning", json_boolean(runtime->arena, was_running));
    if (as_json)
        print_json(runtime->arena, json, JSON_ONE_LINE);
    return 0;
}

static int stop(struct invocation *invocation, struct error *err)
{
    struct strings names;
    const char *agent = NULL, *name;
    bool as_json = false;
    const struct option_spec options[] = {
        AGENT_OPTION(&agent),
        {"json", 0, OPTION_FLAG, &as_json, NULL, "print the result as JSON"},
        {0},
    };
    if (verb_parse(invocation, options, &names, err) < 0 ||
        choose_name(invocation, agent, &names, &name, err) < 0)
        return -1;
    return end(&invocation->runtime, name, false, as_json, err);
}

static void print_snapshot(struct arena *arena, const char *name, const char *session)
{
    struct json *json = json_new(arena, JSON_OBJECT);
    json_add(json, "name", json_string(arena, name));
    if (session)
        json_add(json, "session", json_string(arena, session));
    print_json(arena, json, JSON_ONE_LINE);
}

static int remove_named(struct invocation *invocation, struct error *err)
{
    const struct runtime *runtime = &invocation->runtime;
    bool as_json = false, is_snapshot = false;
    const char *agent = NULL, *name;
    const struct option_spec options[] = {
        AGENT_OPTION(&agent),
        {"snapshot", 0, OPTION_FLAG, &is_snapshot, NULL,
         "remove the snapshot of that name, and not a session"},
        {"json", 0, OPTION_FLAG, &as_json, NULL, "print the result as JSON"},
        {0},
    };
    struct strings names;
    if (verb_parse(invocation, options, &names, err) < 0)
        return -1;
    if (agent && is_snapshot)
        return error_set(err, "--agent stands for a session, so it does not go with --snapshot");
    if (choose_name(invocation, agent, &names, &name, err) < 0)
        return -1;
    if (is_snapshot) {
        int result = snapshot_remove(runtime, name, err);
        if (result == 0 && as_json)
            print_snapshot(runtime->arena, name, NULL);
        return result;
    }

    auto_snapshot struct snapshot namesake = NO_SNAPSHOT;
    if (end(runtime, name, true, as_json, err) == 0)
        return 0;
    if (err->code == ENOENT && snapshot_open(runtime, name, &namesake, UNREAD_ERROR) == 0)
        return error_set(err, "there is no session %s; to remove the snapshot of that name, add --snapshot",
                         name);
    return -1;
}

static int use_snapshot(struct invocation *invocation, __typeof__(snapshot_take) *use, struct error *err)
{
    struct strings names;
    bool as_json = false;
    const struct option_spec options[] = {
        {"json", 0, OPTION_FLAG, &as_json, NULL, "print the result as JSON"},
        {0},
    };
    if (verb_parse(invocation, options, &names, err) < 0 ||
        use(&invocation->runtime, names.items[0], names.items[1], err) < 0)
        return -1;
    if (as_json)
        print_snapshot(invocation->runtime.arena, names.items[1], names.items[0]);
    return 0;
}

static int take_snapshot(struct invocation *invocation, struct error *err)
{
    return use_snapshot(invocation, snapshot_take, err);
}

static int roll_back(struct invocation *invocation, struct error *err)
{
    return use_snapshot(invocation, snapshot_roll_back, err);
}

const struct verb sandbox_stop_verb = {
    "sandbox stop", "[SESSION]", "End all that runs in a session, and keep its files", 0, 1, .run = stop};
const struct verb sandbox_remove_verb = {"sandbox remove",
                                         "[SESSION|SNAPSHOT]",
                                         "Stop a session and delete its files, or delete a snapshot",
                                         0,
                                         1,
                                         .run = remove_named};
const struct verb sandbox_snapshot_verb = {
    "sandbox snapshot",  "SESSION SNAPSHOT", "Save a session's files as a snapshot", 2, 2,
    .run = take_snapshot};
const struct verb sandbox_rollback_verb = {
    "sandbox rollback", "SESSION SNAPSHOT", "Stop a session, and replace its files by a snapshot's", 2, 2,
    .run = roll_back};
