/* Moves bytes between a session's sockets and its exchange or streams, one record each way in a round. */
#include <poll.h>

#include "runtime/proxy/broker/session_state.h"
#include "specs/base/clock.h"

/* A client that we are not reading from would otherwise leave unnoticed. */
static enum progress wait_for_sockets(const struct session *session, bool listens)
{
    struct pollfd client = {SSL_get_fd(session->client.tls), POLLRDHUP, 0};
    return !listens && poll(&client, 1, 0) == 1 ? IS_OVER : WAITS;
}

/* For a round in which nothing has moved. Writing now is why gathering delays no event of a stream. */
static enum progress flush_or_wait(struct session *session, bool listens)
{
    bool has_answered = side_flush(&session->client), has_passed = side_flush(&session->server);
    return has_answered || has_passed ? GOES_ON : wait_for_sockets(session, listens);
}

/* Nothing is read until the other side has taken what came of the last read, so memory is constant. */
static enum progress relay_exchange(struct session *session)
{
    struct exchange *exchange = &session->exchange;
    char bytes[RECORD_BYTES];
    if (exchange->is_over && !exchange->to_client.length)
        return IS_DONE;

    bool has_answered = side_send(&session->client, &exchange->to_client);
    /* A server that stops reading may still have answered. */
    bool has_passed = side_send(&session->server, &exchange->to_server);
    bool listens = exchange_wants_requests(exchange);
    int asked = listens ? side_read(&session->client, bytes) : 0;
    if (asked < 0)
        return IS_DONE;
    if (asked)
        exchange_hear_client(exchange, bytes, (size_t)asked);

    int heard = !exchange->is_over && !exchange->to_client.length ? side_read(&session->server, bytes) : 0;
    if (heard < 0 && session->server.is_broken)
        exchange->is_over = true; /* with no last chunk, so the client sees that it was cut */
    else if (heard)
        exchange_hear_server(exchange, bytes, heard < 0 ? 0 : (size_t)heard);
    if (heard > 0)
        explicit_bzero(bytes, (size_t)heard); /* the server may have echoed a secret */

    return has_answered || has_passed || asked || heard ? GOES_ON : flush_or_wait(session, listens);
}

/* A side that speaks HTTP/2 is always read, since its windows bound what it can make us hold. */
static enum progress relay_streams(struct session *session)
{
    struct streams *streams = session->streams;
    uint64_t second = clock_milliseconds() / 1000;
    char bytes[RECORD_BYTES];
    bool has_moved = streams_advance(streams);
    has_moved = side_send(&session->client, &streams->to_client) || has_moved;
    has_moved = side_send(&session->server, &streams->to_server) || has_moved;
    bool listens = streams_wants_client(streams);
    int asked = listens ? side_read(&session->client, bytes) : 0;
    if (asked < 0 || (streams->is_over && !streams->to_client.length))
        return IS_DONE;
    if (asked)
        streams_hear_client(streams, bytes, (size_t)asked, second);

    int heard = streams_wants_server(streams) ? side_read(&session->server, bytes) : 0;
    if (heard)
        streams_hear_server(streams, bytes, heard < 0 ? 0 : (size_t)heard, session->server.is_broken, second);
    if (heard > 0)
        explicit_bzero(bytes, (size_t)heard);
    if (has_moved || asked || heard)
        return GOES_ON;

    enum progress progress = flush_or_wait(session, listens);
    if (progress == WAITS && streams_needs_server(streams))
        return NEEDS_SERVER;
    return progress == WAITS && side_is_flushed(&session->client) && streams_rest(streams, second) ? GOES_ON
                                                                                                   : progress;
}

static enum progress replay(struct session *session)
{
    struct exchange *exchange = &session->exchange;
    char bytes[RECORD_BYTES];
    if (exchange->is_over && !exchange->to_client.length)
        return IS_DONE;

    bool has_answered = side_send(&session->client, &exchange->to_client);
    int asked = exchange_wants_requests(exchange) ? side_read(&session->client, bytes) : 0;
    if (asked < 0)
        return IS_DONE;
    if (asked)
        exchange_hear_client(exchange, bytes, (size_t)asked);
    bool has_played = playback_advance(&session->playback, session->proxy->replayed, exchange);
    return has_answered || asked || has_played || side_flush(&session->client) ? GOES_ON : WAITS;
}

enum progress relay_http(struct session *session)
{
    if (session->client.is_deaf)
        return IS_DONE;
    if (session->proxy->replayed)
        return replay(session);
    return session->streams ? relay_streams(session) : relay_exchange(session);
}

/* Only the client is waited for: a server that has answered may never read the rest of the request. */
enum progress relay_rest(struct session *session)
{
    side_flush(&session->server);
    side_flush(&session->client);
    return side_is_flushed(&session->client) ? IS_DONE : wait_for_sockets(session, false);
}
