#include "runtime/proxy/connection/connection.h"

#include "runtime/proxy/allowance.h"
#include "specs/base/clock.h"
#include "specs/base/fd.h"

struct destination connection_destination(const struct connection *connection)
{
    const struct identity *identity = &connection->identity;
    const char *name = *identity->judged.text ? identity->judged.text : NULL;
    bool has_address = !name || (connection->stage >= STAGE_DIAL && !connection->is_tunnelled);
    return (struct destination){name, has_address ? &connection->address : NULL, identity->port};
}

void socket_reset(int *fd)
{
    setsockopt(*fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
    fd_close(fd);
}

bool connection_end(struct connection *connection)
{
    if (connection->session)
        connection_end_session(connection);
    if (connection->stage == STAGE_QUERIES)
        queries_forget(connection->client);
    if (connection->stage == STAGE_ASK)
        report_denial(connection_destination(connection), RULE_NETWORK,
                      "it ended before \"agentrt approve\" answered");
    race_stop(&connection->race);
    const char *failure = connection->stage >= STAGE_RELAY   ? NULL
                          : connection->stage <= STAGE_CHECK ? "unresolved"
                                                             : "unreachable";
    if (connection->rule && connection->stage != STAGE_HEAR)
        report_connection(connection_destination(connection), connection->rule, failure,
                          connection->sent.moved, connection->received.moved);
    bool is_whole = connection->sent.has_ended && connection->received.has_ended;
    (is_whole ? fd_close : socket_reset)(&connection->client);
    (is_whole ? fd_close : socket_reset)(&connection->server);
    flow_drop(&connection->sent);
    flow_drop(&connection->received);
    connection->stage = STAGE_FREE;
    connection->awaited = NULL;
    return false;
}

bool connection_end_at_sent_limit(const struct proxy *proxy, struct connection *connection)
{
    report_sent_limit(connection_destination(connection), proxy->settings.rules.max_sent);
    return connection_end(connection);
}

bool connection_deny(struct connection *connection, struct destination destination, const char *rule)
{
    report_denial(destination, rule, NULL);
    if (!connection->sent.moved && !connection->received.moved && connection->stage != STAGE_BROKER)
        connection->rule = NULL;
    return connection_end(connection);
}

static bool (*const stages[])(struct proxy *proxy, struct connection *connection) = {
    [STAGE_QUERIES] = stage_queries, [STAGE_IDENTIFY] = stage_identify, [STAGE_ASK] = stage_ask,
    [STAGE_CHECK] = stage_check,     [STAGE_HEAR] = stage_hear,         [STAGE_FIND_PROXY] = stage_find_proxy,
    [STAGE_DIAL] = stage_dial,       [STAGE_TUNNEL] = stage_tunnel,     [STAGE_RELAY] = stage_relay,
    [STAGE_BROKER] = stage_broker,
};

void connection_attend(struct proxy *proxy, struct connection *connection)
{
    while (connection->stage != STAGE_FREE && !connection->awaited &&
           stages[connection->stage](proxy, connection))
        continue;

    connection->is_held_back = allowance_take_shortage() && connection->stage != STAGE_FREE;
    if (connection->is_held_back && allowance_is_spent())
        connection_end_at_sent_limit(proxy, connection);
    else if (connection->is_held_back)
        connections_tick_at(clock_milliseconds() + ALLOWANCE_PAUSE);
}
