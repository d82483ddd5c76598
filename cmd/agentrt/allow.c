#include "cmd/agentrt/allow.h"

#include "cmd/agentrt/verbs.h"
#include "runtime/history/lookup.h"
#include "runtime/lifecycle/allow.h"
#include "runtime/lifecycle/supervision.h"
#include "runtime/network/warnings.h"
#include "runtime/plan/policy.h"
#include "specs/allow_entry.h"
#include "specs/base/fd.h"
#include "specs/base/log.h"

int allow_find(const struct runtime *runtime, const char *name, struct session *session,
               struct container *container, struct error *err)
{
    struct string_map all = container_all(runtime);
    if (!string_map_get(&all, name) && session_open(runtime, name, SESSION_PEEK, session, err) == 0) {
        if (session_find_container(session, false, err) < 0)
            return -1;
        *container = session->container;
        container->folder = fd_take(&session->container.folder);
        return 0;
    }
    session_close(session);
    if (!string_map_get(&all, name) && err->code != ENOENT)
        return -1;

    struct history history;
    if (!*name || lookup_container(runtime, name, container, &history, err) < 0)
        return *name && !err->code ? -1 : error_set(err, "there is no container or session \"%.200s\"", name);
    if (container->folder < 0 || container_status(container) == STATUS_STOPPED)
        return error_set(err,
                         "container %.200s is not running; for later ones, edit network.allow in the policy",
                         history.id);
    return 0;
}

const char *allow_session_of(const struct container *container)
{
    struct saved_plan plan;
    return saved_plan_load(container, &plan, UNREAD_ERROR) == 0 ? plan.session : NULL;
}

/* An answer that comes too late for its connection still adds the entry, for the next one. */
int allow_for_good(const struct container *container, const char *entry,
                   const struct control_question *question, struct error *err)
{
    /*
     * Lock the session and then the container, in the order in which `sandbox` does. Without the locks, the
     * answer could let the command finish and remove the container before we have added the entry.
     */
    const char *name = allow_session_of(container);
    auto_session struct session session = NO_SESSION;
    if (name && session_open(container->runtime, name, SESSION_CHANGE, &session, err) < 0)
        return -1;
    if (name && session_is_foreign(&session, container))
        return error_set(err,
                         "container %s belongs to another session than %s; set XDG_STATE_HOME as it was then",
                         container->id, session.path);
    if (container_lock(container, err) < 0)
        return -1;
    bool is_answered = question && questions_send_answer(container, *question, err) == 0;
    bool is_done = lifecycle_allow(container, entry, err) == 0 ||
                   (is_answered && container_status(container) == STATUS_STOPPED);
    container_unlock(container);
    if (is_done && name && session_store_allowed(&session, entry, err) < 0)
        return error_context(err, "it is allowed for now, but session %s will not remember that", name);
    return is_done ? 0 : -1;
}

/* There is no container to log it for, so the session's name stands in for an id. */
static int allow_for_next_start(struct session *session, const char *entry, struct error *err)
{
    const struct runtime *runtime = session->runtime;
    struct policy policy;
    if (policy_load(runtime->arena, session->record.flags.policy, runtime->is_rootless, &policy, err) < 0)
        return -1;
    struct saved_plan log = {.audit = policy.file.audit};
    log.audit.path = policy_audit_path(runtime->arena, &policy, runtime->is_rootless);
    struct container none = {runtime, session->name, .folder = -1};
    if (supervision_record(&none, &log, "allow", allow_describe(runtime->arena, entry), err) < 0)
        return -1;
    return session_store_allowed(session, entry, err);
}

/* With the lock, since it may have started or ended meanwhile. */
int allow_session(const struct runtime *runtime, const char *name, const char *entry, struct error *err)
{
    auto_session struct session session = NO_SESSION;
    if (session_open(runtime, name, SESSION_CHANGE, &session, err) < 0 ||
        session_find_container(&session, false, err) < 0)
        return -1;
    if (session.container.folder < 0)
        return allow_for_next_start(&session, entry, err);
    if (container_lock(&session.container, err) < 0 || lifecycle_allow(&session.container, entry, err) < 0)
        return -1;
    return session_store_allowed(&session, entry, err);
}

static void warn_if_service(const char *text)
{
    struct allow_entry entry;
    if (allow_entry_parse(text, &entry, UNREAD_ERROR) == 0 && entry.kind == ENTRY_NAME &&
        host_name_is_service(entry.name.text))
        log_warning("if %s has a private address, it stays out of reach; add it to network.services in the "
                    "profile, and run \"agentrt policy reload\"",
                    entry.name.text);
}

static int allow(struct invocation *invocation, struct error *err)
{
    const struct runtime *runtime = &invocation->runtime;
    auto_session struct session session = NO_SESSION;
    auto_container struct container container = NO_CONTAINER;
    bool as_json = false;
    const struct option_spec options[] = {
        {"json", 0, OPTION_FLAG, &as_json, NULL, "print the result as JSON"},
        {0},
    };
    struct strings operands, warnings = {0};
    if (verb_parse(invocation, options, &operands, err) < 0)
        return -1;
    const char *name = operands.items[0], *entry = operands.items[1];
    if (allow_check_entry(entry, err) < 0 || allow_find(runtime, name, &session, &container, err) < 0 ||
        (session.folder >= 0 ? allow_session(runtime, name, entry, err)
                             : allow_for_good(&container, entry, NULL, err)) < 0)
        return -1;

    network_warnings(runtime->arena, &(struct profile){.network.allow = {&entry, 1, 0}}, &warnings);
    list_each (warning, warnings)
        log_warning("%s", *warning);
    if (!warnings.count)
        warn_if_service(entry);
    struct json *json = json_new(runtime->arena, JSON_OBJECT);
    json_add(json, "id", json_string(runtime->arena, name));
    json_add(json, "entry", json_string(runtime->arena, entry));
    if (as_json)
        print_json(runtime->arena, json, JSON_ONE_LINE);
    else
        printf("Allowed %s for %s.\n", entry, name);
    return 0;
}

const struct verb allow_verb = {"allow",
                                "ID|SESSION HOST[:PORT]",
                                "Let a running container or a session connect to one more host",
                                2,
                                2,
                                .run = allow};
