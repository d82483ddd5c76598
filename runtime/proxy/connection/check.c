/* The stages before anything is dialled: which name a connection is for, and whether the rules allow it. */
#include <poll.h>

#include "runtime/network/address_class.h"
#include "runtime/proxy/allowance.h"
#include "runtime/proxy/broker/session.h"
#include "runtime/proxy/connection/connection.h"
#include "runtime/proxy/late_lookup.h"
#include "specs/base/fd.h"

bool stage_identify(struct proxy *proxy, struct connection *connection)
{
    if (!identify(proxy, connection->client, &connection->identity, &connection->race.targets))
        return false;
    connection->stage = STAGE_CHECK;
    return true;
}

/* Only while nothing has passed. */
static void start_again(struct connection *connection, enum stage stage)
{
    race_stop(&connection->race);
    fd_close(&connection->server);
    connection->address = connection->identity.given;
    connection->inspection = (struct inspection){0};
    connection->sent.cleared = 0;
    connection->awaited = NULL;
    connection->rule = NULL;
    connection->has_looked_up = false;
    connection->stage = stage;
}

static struct decision decide(const struct network_rules *rules, const struct connection *connection,
                              struct destination destination)
{
    return text_is(destination.name, connection->approved.text) ? network_decide_approved(rules, destination)
                                                                : network_decide(rules, destination);
}

bool connection_follow_verdict(struct connection *connection, const struct control_question *question)
{
    static const char *const reasons[] = {[VERDICT_NO] = "the answer was no",
                                          [VERDICT_TOO_LATE] = "\"agentrt approve\" did not answer in time",
                                          [VERDICT_TOO_MANY] = "too many questions have had no yes"};
    connection->question = question->number;
    connection->stage = question->verdict == VERDICT_PENDING ? STAGE_ASK : STAGE_CHECK;
    if (verdict_is_yes(question->verdict))
        connection->approved = question->name;
    if (!reasons[question->verdict])
        return true;
    report_denial(connection_destination(connection), RULE_NETWORK, reasons[question->verdict]);
    return connection_end(connection);
}

/* A client that has only stopped sending may still want its answer, so only a reset ends the wait. */
bool stage_ask(struct proxy *proxy, struct connection *connection)
{
    (void)proxy;
    return poll(&(struct pollfd){connection->client, 0, 0}, 1, 0) == 1 && connection_end(connection);
}

bool connection_use_late_lookup(struct proxy *proxy, struct connection *connection,
                                const struct lookup *ended)
{
    connection->has_looked_up = true;
    connection->awaited =
        late_lookup_advance(proxy, &connection->identity.spoken, ended, &connection->race.targets);
    connection->stage = connection->awaited ? STAGE_LOOK_UP : STAGE_CHECK;
    return !connection->awaited;
}

/* With no server, only the broker can answer. */
static bool start_replay(struct proxy *proxy, struct connection *connection)
{
    struct destination destination = connection_destination(connection);
    connection->brokerage = network_brokerage(&proxy->settings.rules, destination);
    if (connection->brokerage == NOT_BROKERED) {
        report_denial(destination, RULE_REPLAY, HOST_NOT_RECORDED);
        connection->rule = NULL;
        return connection_end(connection);
    }
    inspection_start(&connection->inspection, connection->identity.spoken.text, destination.port);
    connection->is_tunnelled = true; /* so that the log names no address */
    connection->stage = STAGE_RELAY;
    return true;
}

/* The addresses that are checked here are the ones dialled: there is no second lookup to rebind. */
bool stage_check(struct proxy *proxy, struct connection *connection)
{
    const struct network_rules *rules = &proxy->settings.rules;
    struct destination destination = connection_destination(connection);
    struct decision decision = decide(rules, connection, destination);
    if (!decision.is_allowed && network_may_ask(rules, destination)) {
        struct control_question question = request_approval(destination);
        return connection_follow_verdict(connection, &question);
    }
    if (!decision.is_allowed)
        return connection_deny(connection, destination, decision.rule);
    if (allowance_is_spent())
        return connection_end_at_sent_limit(proxy, connection);
    connection->rule = decision.rule;
    if (rules->is_replay)
        return start_replay(proxy, connection);
    if (!connection->has_looked_up && late_lookup_is_needed(proxy, &connection->identity))
        return connection_use_late_lookup(proxy, connection, NULL);

    connection->brokerage = network_brokerage(rules, destination);
    if (destination.name && rules->mode != NETWORK_PUBLIC &&
        !identity_needs_no_name(proxy, &connection->identity))
        inspection_start(&connection->inspection, connection->identity.spoken.text, destination.port);

    struct targets found = connection->race.targets, *targets = &connection->race.targets;
    bool is_inside = false;
    targets->count = 0;
    for (size_t i = 0; i < found.count; i++) {
        destination.address = &found.addresses[i];
        decision = decide(rules, connection, destination);
        if (decision.is_allowed) {
            targets->addresses[targets->count++] = found.addresses[i];
            is_inside =
                is_inside || address_classify(destination.address, &rules->host_addresses) != ADDRESS_PUBLIC;
        } else if (rules->upstream_proxy || (i + 1 == found.count && !targets->count)) {
            /* An upstream proxy looks the name up again, and might choose this one. */
            return connection_deny(connection, destination, decision.rule);
        }
    }
    connection->is_tunnelled = rules->upstream_proxy && !is_inside;
    if (!connection->is_tunnelled && !found.count)
        return connection_end(connection);
    if (!connection->is_tunnelled)
        connection->address = targets->addresses[0];
    connection->stage = STAGE_HEAR;
    return true;
}

/* The client's first bytes may show that we took it for the wrong one of an address's names. */
static bool correct_name(struct proxy *proxy, struct connection *connection)
{
    struct identity *identity = &connection->identity;
    struct host_name said = connection->inspection.other_name;
    if (connection->sent.moved || connection->received.moved)
        return false;
    if (identity_has_alias(proxy, identity, said.text)) {
        identity->spoken = said;
        inspection_start(&connection->inspection, identity->spoken.text, identity->port);
        return true;
    }
    /* Only once, or requests for two of the names would have us dial each in turn for ever. */
    if (connection->has_changed_name ||
        !identity_change(proxy, identity, said.text, &connection->race.targets))
        return false;
    connection->has_changed_name = true;
    start_again(connection, STAGE_CHECK);
    return true;
}

bool connection_fail_inspection(struct proxy *proxy, struct connection *connection)
{
    const struct inspection *inspection = &connection->inspection;
    bool is_other = text_is(inspection->rule, RULE_HOST_MISMATCH);
    struct destination wanted = {is_other ? inspection->other_name.text : inspection->name, NULL,
                                 connection->identity.port};
    return (is_other && correct_name(proxy, connection)) ||
           connection_deny(connection, wanted, inspection->rule);
}

/* On a web port the client speaks first, so one that asks for something else need not reach the server at
 * all. */
bool stage_hear(struct proxy *proxy, struct connection *connection)
{
    struct inspection *inspection = &connection->inspection;
    if (inspection->is_web_port && connection->brokerage == NOT_BROKERED &&
        !flow_inspect_ahead(&connection->sent, connection->client, inspection))
        return false;
    if (inspection->rule)
        return connection_fail_inspection(proxy, connection);
    connection->stage = connection->is_tunnelled ? STAGE_FIND_PROXY : STAGE_DIAL;
    return true;
}

void connection_review(struct proxy *proxy, struct connection *connection, bool has_other_broker_rules)
{
    const struct network_rules *rules = &proxy->settings.rules;
    if (connection->stage <= STAGE_QUERIES || connection->is_incoming)
        return;
    /* Its session, which waits for a second socket, was made under the old rules. */
    if (connection->stage < STAGE_RELAY && connection->session) {
        connection_end(connection);
        return;
    }
    /* What it has yet to dial was checked by the old rules. */
    if (connection->stage < STAGE_RELAY) {
        start_again(connection, STAGE_IDENTIFY);
        if (!connection_watch(proxy, connection, connection->client))
            connection_end(connection);
        return;
    }
    if (connection->session)
        session_forbid_redial(connection->session);
    struct destination destination = connection_destination(connection);
    struct decision decision = decide(rules, connection, destination);
    /* One that was let pass unread, as in mode `public`, cannot be vouched for by its name alone. */
    bool is_unread = destination.name && !connection->inspection.name && rules->mode != NETWORK_PUBLIC &&
                     !identity_needs_no_name(proxy, &connection->identity);
    if (!decision.is_allowed || is_unread)
        connection_deny(connection, destination, is_unread ? RULE_NETWORK : decision.rule);
    else if (connection->brokerage != network_brokerage(rules, destination) ||
             (connection->brokerage != NOT_BROKERED && has_other_broker_rules))
        connection_end(connection);
    else
        connection->rule = decision.rule;
}
