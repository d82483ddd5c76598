/* The last stage of a connection: we answer its DNS queries, pass its bytes on, or hand it to the broker. */
#include <errno.h>
#include <poll.h>

#include "runtime/proxy/broker/session.h"
#include "runtime/proxy/connection/connection.h"
#include "specs/base/clock.h"
#include "specs/base/fd.h"

#define QUERIES_EACH_TURN 16
#define MAX_BROKERED 128
#define LOOK_FOR_LATE_SESSIONS 1000

static size_t brokered;

bool stage_queries(struct proxy *proxy, struct connection *connection)
{
    int result = 1;
    for (int queries = 0; result > 0 && queries < QUERIES_EACH_TURN; queries++)
        result = queries_take_from_stream(proxy, connection->client, connection->is_from_loopback);
    if (result == 0 || (result > 0 && connection_watch(proxy, connection, connection->client)))
        return false;
    connection->sent.has_ended = connection->received.has_ended = true;
    return connection_end(connection);
}

/* After its end of input nothing reads from the client, so nothing else would notice. */
static bool client_has_gone(const struct connection *connection)
{
    struct pollfd client = {connection->client, 0, 0};
    return connection->sent.has_ended && poll(&client, 1, 0) == 1 && client.revents & POLLERR;
}

static bool hand_to_broker(struct proxy *proxy, struct connection *connection)
{
    struct destination destination = connection_destination(connection);
    if (connection->session) {
        connection->stage = STAGE_BROKER;
        return session_take_server(connection->session, proxy, connection->server) ||
               connection_end(connection);
    }
    if (brokered == MAX_BROKERED || !(connection->session = session_start(
                                          proxy, destination, connection->brokerage == BROKERED_AND_LISTED,
                                          connection->client, connection->server)))
        return connection_deny(connection, destination, RULE_NETWORK_LIMIT);
    brokered++;
    connection->stage = STAGE_BROKER;
    return true;
}

void connection_end_session(struct connection *connection)
{
    struct traffic traffic = session_end(connection->session);
    connection->session = NULL;
    connection->sent.moved = traffic.sent;
    connection->received.moved = traffic.received;
    brokered--;
}

bool stage_broker(struct proxy *proxy, struct connection *connection)
{
    connections_tick_at(clock_milliseconds() + LOOK_FOR_LATE_SESSIONS);
    enum session_status status = session_advance(connection->session);
    if (status == SESSION_NEEDS_SERVER) {
        fd_close(&connection->server);
        connection->stage = STAGE_DIAL;
        return true;
    }
    if (status == SESSION_WAITS ||
        (status == SESSION_YIELDS && connection_watch(proxy, connection, connection->client) &&
         (connection->server < 0 || connection_watch(proxy, connection, connection->server))))
        return false;
    connection->sent.has_ended = connection->received.has_ended = true; /* or else TLS has said so */
    return connection_end(connection);
}

bool stage_relay(struct proxy *proxy, struct connection *connection)
{
    if (connection->brokerage != NOT_BROKERED)
        return hand_to_broker(proxy, connection);
    struct inspection *inspection = &connection->inspection;
    enum flow_status out = flow_move(&connection->sent, connection->client, connection->server, inspection);
    if (inspection->rule)
        return connection_fail_inspection(proxy, connection);
    if (inspection->http.wants_websocket && !connection->received.moved) {
        char start[16];
        ssize_t length = recv(connection->server, start, sizeof start, MSG_PEEK);
        if (length < 0 && errno == EAGAIN && out == FLOW_WAITS)
            return false;
        inspection_see_answer(inspection, start, length > 0 ? (size_t)length : 0);
    }
    enum flow_status in = flow_move(&connection->received, connection->server, connection->client, NULL);
    if (out == FLOW_BROKEN || in == FLOW_BROKEN || client_has_gone(connection) ||
        (connection->sent.has_ended && connection->received.has_ended))
        return connection_end(connection);
    if ((out == FLOW_YIELDS && !connection_watch(proxy, connection, connection->client)) ||
        (in == FLOW_YIELDS && !connection_watch(proxy, connection, connection->server)))
        return connection_end(connection);
    return false;
}
