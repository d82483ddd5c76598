/* The stages that reach the server, directly or through the upstream proxy. */
#include <sys/param.h>

#include "runtime/proxy/connection/connection.h"
#include "runtime/proxy/upstream.h"

/* With the upstream proxy's IPv4 addresses, or if it has none, its IPv6 ones. */
bool connection_use_proxy_lookup(struct proxy *proxy, struct connection *connection,
                                 const struct lookup *lookup)
{
    if (lookup && !lookup->is_pending && !lookup->result.addresses.count && lookup->question.type == ns_t_a)
        lookup = resolver_look_up(proxy, (struct question){lookup->question.name, .type = ns_t_aaaa});
    if (!lookup)
        return connection_end(connection);
    connection->awaited = lookup->is_pending ? lookup : NULL;
    if (lookup->is_pending)
        return false;
    struct targets *targets = &connection->race.targets;
    for (targets->count = 0; targets->count < MIN(lookup->result.addresses.count, MAX_TARGETS);
         targets->count++)
        targets->addresses[targets->count] = lookup->result.addresses.items[targets->count];
    connection->stage = STAGE_DIAL;
    return true;
}

bool stage_find_proxy(struct proxy *proxy, struct connection *connection)
{
    const struct allow_entry *upstream = proxy->settings.rules.upstream_proxy;
    if (upstream->kind == ENTRY_NAME)
        return connection_use_proxy_lookup(
            proxy, connection, resolver_look_up(proxy, (struct question){upstream->name, .type = ns_t_a}));
    connection->race.targets = (struct targets){{upstream->range.first}, 1};
    connection->stage = STAGE_DIAL;
    return true;
}

bool stage_dial(struct proxy *proxy, struct connection *connection)
{
    struct race *race = &connection->race;
    size_t index = connection_index(connection);
    int server =
        connection->is_tunnelled
            ? race_run(proxy, race, index, DIAL_UPSTREAM_PROXY,
                       (struct destination){.port = proxy->settings.rules.upstream_proxy->ports[0].first})
            : race_run(proxy, race, index, connection->is_incoming ? DIAL_INSIDE : DIAL_DESTINATION,
                       connection_destination(connection));
    connections_tick_at(race_due(race));
    if (server < 0)
        return server == RACE_LOST && connection_end(connection);

    connection->server = server;
    connection->stage = connection->is_tunnelled ? STAGE_TUNNEL : STAGE_RELAY;
    if (connection->is_tunnelled)
        return upstream_ask(server, connection_destination(connection)) || connection_end(connection);
    connection->address = race->targets.addresses[race->winner];
    for (size_t i = 0; i < race->winner; i++)
        if (race->is_silent[i])
            names_note_slow(connection->identity.spoken.text, &race->targets.addresses[i]);
    return true;
}

bool stage_tunnel(struct proxy *proxy, struct connection *connection)
{
    (void)proxy;
    int answer = upstream_hear(connection->server);
    if (answer > 0)
        connection->stage = STAGE_RELAY;
    return answer < 0 ? connection_end(connection) : answer > 0;
}
