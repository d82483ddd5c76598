/* What an exchange needs from outside itself: secrets and rules, the log, and the recording. */
#include "runtime/proxy/broker/session_state.h"
#include "runtime/proxy/recording/recorder.h"

/* A replay has no secret, so a placeholder stands for itself. */
static int find_secret(const struct session *session, struct arena *arena, const char *variable,
                       struct strings *words, struct error *err)
{
    if (!session->proxy->replayed)
        return request_secret(arena, session->destination, variable, words, err);
    const char *placeholder = string_map_get(&session->proxy->settings.plan.placeholders, variable);
    if (!placeholder)
        return error_set(err, "%s has no placeholder", variable);
    *words = strings_split(arena, arena_format(arena, "%s %s", placeholder, placeholder), ' ');
    return 0;
}

static int fetch_secrets(struct exchange *exchange, struct error *err)
{
    const struct session *session = exchange->context;
    struct arena *arena = &exchange->request.arena;
    struct strings words;
    exchange->secrets = (struct host_secrets){0};
    exchange->rules = network_request_rules(arena, &session->proxy->settings.rules, session->destination);
    list_each (credential, session->proxy->settings.plan.profile.credentials) {
        if (!credential_covers(credential, session->destination))
            continue;
        if (find_secret(session, arena, credential->env, &words, err) < 0)
            return -1;
        *list_add(arena, &exchange->secrets) =
            (struct host_secret){credential, {words.items + 1, words.count - 1, 0}, .value = words.items[0]};
    }
    return 0;
}

static void record(struct exchange *exchange, const char *rule, const char *text)
{
    const struct session *session = exchange->context;
    if (rule)
        report_denial(session->destination, rule, text);
    else if (!session->proxy->replayed)
        report_credential(session->destination, text);
}

static void note_request(struct exchange *exchange, const struct request *request)
{
    const struct session *session = exchange->context;
    report_request(session->destination, request->summary, request->rule);
}

static int keep(struct exchange *exchange, struct error *err)
{
    const struct session *session = exchange->context;
    return recorder_keep(session->proxy, exchange, err);
}

void session_set_callbacks(struct session *session)
{
    struct exchange *exchange = &session->exchange;
    exchange->context = session;
    exchange->fetch = fetch_secrets;
    exchange->record = record;
    exchange->note = note_request;
    exchange->keep = session->proxy->settings.rules.record ? keep : NULL;
}
