#include "runtime/proxy/broker/streams.h"

#include <stdlib.h>

#include "runtime/network/rules.h"

/* A longer request is not kept for sending again. */
#define MAX_COPIED_BYTES 65536
/* How long a client's connection outlasts the server's. After that its addresses may be out of date. */
#define REDIAL_SECONDS 30

struct stream {
    struct stream *next;
    struct exchange exchange;
    struct http2_stream *client, *server; /* NULL where HTTP/1 is spoken, and the second between requests */
    bool has_begun, has_reached_server;
    struct backlog copy;   /* of the request as the server gets it, to send it again */
    uint64_t request_size; /* so far */
    uint32_t error;        /* for the client, if the response is not whole */
};

static void add_stream(struct streams *streams, struct http2_stream *client)
{
    struct stream *stream = malloc(sizeof *stream), **place = &streams->first;
    if (!stream)
        out_of_memory();
    *stream = (struct stream){.exchange = streams->model, .client = client, .error = NGHTTP2_INTERNAL_ERROR};
    stream->exchange.passes_trailers = client != NULL;
    exchange_start(&stream->exchange);
    while (*place)
        place = &(*place)->next;
    *place = stream;
}

/* An HTTP/1 server can take another request only if the last one, and its response, have passed whole. */
static void release_server(struct streams *streams)
{
    const struct stream *stream = streams->served;
    bool is_whole =
        stream->client->out.is_written && !stream->exchange.is_over && !stream->exchange.to_server.length;
    if (stream->has_reached_server && !is_whole)
        streams->is_server_spent = true;
    streams->served = NULL;
}

static void remove_stream(struct streams *streams, struct stream **place)
{
    struct stream *stream = *place;
    if (streams->served == stream)
        release_server(streams);
    *place = stream->next;
    /* NO_ERROR after a whole response asks the client to stop sending, and to keep that response. */
    if (stream->client)
        http2_close(stream->client, stream->client->out.is_sent ? NGHTTP2_NO_ERROR : stream->error);
    http2_close(stream->server, NGHTTP2_CANCEL);
    backlog_clear(&stream->copy);
    exchange_free(&stream->exchange);
    free(stream);
}

static bool is_server_leaving(const struct streams *streams)
{
    return streams->is_server_spent || streams->server.is_leaving;
}

/*
 * A server that leaves while no stream needs it is dialled again, and the client is not told: some clients
 * fail a request that crosses a GOAWAY. One that has never answered is not, or we might dial it without end.
 */
static bool may_redial(const struct streams *streams)
{
    for (const struct stream *stream = streams->first; stream; stream = stream->next)
        if (stream->server && !http2_stream_is_cut(stream->server))
            return false;
    return streams->is_client_http2 && streams->has_server_answered && !streams->server.fault &&
           !streams->client.is_leaving && !streams->is_last_server;
}

/* REFUSED_STREAM tells the client that the server never saw the request, so it may send it again. */
static bool turn_away(struct stream *stream)
{
    stream->error = NGHTTP2_REFUSED_STREAM;
    return stream->exchange.is_over = true;
}

static bool move_text(struct text *from, struct text *to)
{
    if (to->length || !from->length)
        return false;
    text_add_bytes(to, from->bytes, from->length);
    text_drop(from, from->length);
    return true;
}

static void copy_request(struct stream *stream, const struct text *piece)
{
    stream->request_size += piece->length;
    if (stream->request_size <= MAX_COPIED_BYTES)
        backlog_add(&stream->copy, piece->bytes, piece->length);
    else
        backlog_clear(&stream->copy);
}

static bool read_request(struct streams *streams, struct stream *stream)
{
    struct exchange *exchange = &stream->exchange;
    if (!stream->client || !exchange_wants_requests(exchange))
        return false;
    if (!stream->has_begun) {
        if (is_server_leaving(streams) && !streams->may_redial)
            return turn_away(stream);
        if (!streams->is_server_http2 && streams->served)
            return false;
        streams->served = streams->is_server_http2 ? NULL : stream;
        stream->has_begun = true;
    }
    streams->piece.length = 0;
    if (!http2_stream_read(stream->client, &streams->piece))
        return false;
    if (streams->piece.length)
        exchange_hear_client(exchange, streams->piece.bytes, streams->piece.length);
    if (streams->is_server_http2)
        copy_request(stream, &exchange->to_server); /* which was empty before */
    return true;
}

static bool write_request(struct streams *streams, struct stream *stream)
{
    struct text *request = &stream->exchange.to_server;
    if (stream->exchange.is_over || !request->length)
        return false;
    if (!streams->is_server_http2) {
        bool has_moved = streams->served == stream && move_text(request, &streams->to_server);
        stream->has_reached_server = stream->has_reached_server || has_moved;
        return has_moved;
    }
    if (is_server_leaving(streams) && !(stream->server && stream->server->id))
        return !streams->may_redial && turn_away(stream);
    if (!stream->server)
        stream->server = http2_open(&streams->server);
    return http2_stream_write(stream->server, request);
}

/*
 * For a request that was cut off with no answer. A server may close an idle connection just as a request sets
 * out. Unless it has said that it never saw the request, only one that changes nothing is safe to repeat.
 */
static bool may_repeat(const struct stream *stream)
{
    const struct http2_stream *server = stream->server;
    bool was_reused = server->id > 1;
    if (server->in.has_head || !server->connection->is_leaving)
        return false;
    return server->error == NGHTTP2_REFUSED_STREAM ||
           (server->connection->has_ended && was_reused &&
            name_matches(stream->exchange.request.syntax.method, "GET HEAD"));
}

/* The request then waits, from its start, for the next connection. */
static bool take_back(struct stream *stream)
{
    struct text *request = &stream->exchange.to_server;
    http2_close(stream->server, NGHTTP2_CANCEL);
    stream->server = NULL;
    request->length = 0;
    for (const struct backlog_block *block = stream->copy.first; block; block = block->next)
        text_add_bytes(request, block->bytes, block->length);
    return true;
}

static bool read_response(struct streams *streams, struct stream *stream)
{
    struct exchange *exchange = &stream->exchange;
    struct http2_stream *server = stream->server;
    if (!server || exchange->is_over || exchange->to_client.length)
        return false;
    if (http2_stream_is_cut(server)) {
        if (may_repeat(stream))
            return streams->may_redial && stream->copy.first ? take_back(stream) : turn_away(stream);
        stream->error = server->error == NGHTTP2_NO_ERROR ? NGHTTP2_INTERNAL_ERROR : server->error;
        return exchange->is_over = true;
    }
    streams->has_server_answered = streams->has_server_answered || server->in.has_head;
    streams->piece.length = 0;
    if (!http2_stream_read(server, &streams->piece))
        return false;
    if (streams->piece.length)
        exchange_hear_server(exchange, streams->piece.bytes, streams->piece.length);
    explicit_bzero(streams->piece.bytes, streams->piece.length); /* the server may have echoed a secret */
    if (server->in.is_read) {
        /* What is left of this request must never be taken for the start of another. */
        exchange->is_over = exchange->is_over || stream->client || !server->out.is_written;
        http2_close(server, NGHTTP2_CANCEL);
        stream->server = NULL;
    }
    return true;
}

static bool write_response(struct streams *streams, struct stream *stream)
{
    struct text *response = &stream->exchange.to_client;
    if (!stream->client)
        return move_text(response, &streams->to_client);
    bool has_moved = http2_stream_write(stream->client, response);
    if (streams->served == stream && stream->client->out.is_written)
        release_server(streams);
    return has_moved;
}

static bool is_finished(const struct stream *stream)
{
    const struct http2_stream *client = stream->client;
    bool has_said_all = stream->exchange.is_over && !stream->exchange.to_client.length;
    if (!client)
        return has_said_all;
    return client->is_closed || client->out.is_sent ||
           (has_said_all && !client->out.is_written && !client->out.body.length);
}

static void report_fault(struct streams *streams, struct http2 *connection)
{
    struct exchange *model = &streams->model;
    if (connection->has_refused)
        model->record(model, RULE_NETWORK_LIMIT, "too many streams are open");
    connection->has_refused = false;
    if (!connection->has_ended || !connection->fault)
        return;
    model->record(model, RULE_PROTOCOL,
                  arena_format(&streams->arena, "the %s %s", connection->is_to_server ? "server" : "client",
                               connection->fault));
    connection->fault = NULL;
    streams->has_server_answered = false; /* so that it is not dialled again */
}

static bool advance_each(struct streams *streams)
{
    static bool (*const steps[])(struct streams *, struct stream *) = {read_request, write_request,
                                                                       read_response, write_response};
    bool has_moved = false;
    for (struct stream **place = &streams->first; *place;) {
        if (is_finished(*place)) {
            remove_stream(streams, place);
            has_moved = true;
            continue;
        }
        array_each (step, steps)
            has_moved = (*step)(streams, *place) || has_moved;
        place = &(*place)->next;
    }
    return has_moved;
}

bool streams_advance(struct streams *streams)
{
    if (streams->is_over)
        return false;
    /* Only one at a time: judging a request is slow, and other connections wait meanwhile. */
    struct http2_stream *client = http2_accept(&streams->client);
    if (client)
        add_stream(streams, client);
    streams->may_redial = may_redial(streams);
    bool has_moved = advance_each(streams) || client;

    if (streams->is_server_http2)
        has_moved = http2_speak(&streams->server, &streams->to_server) || has_moved;
    if (streams->is_client_http2) {
        has_moved = http2_speak(&streams->client, &streams->to_client) || has_moved;
        streams->is_over = streams->client.has_ended;
    } else {
        const struct stream *only = streams->first;
        streams->is_over =
            !only || (is_server_leaving(streams) && !only->server && !only->exchange.to_client.length);
    }
    report_fault(streams, &streams->client);
    report_fault(streams, &streams->server);
    return has_moved || streams->is_over;
}

/* GOAWAY waits until now, as some versions of curl give up on a refusal that comes together with it. */
bool streams_rest(struct streams *streams, uint64_t second)
{
    if (!streams->is_client_http2 || streams->client.is_leaving || !is_server_leaving(streams) ||
        (may_redial(streams) && second < streams->server.second + REDIAL_SECONDS))
        return false;
    http2_leave(&streams->client);
    return true;
}

bool streams_needs_server(const struct streams *streams)
{
    bool is_awaited = false;
    for (const struct stream *stream = streams->first; stream; stream = stream->next) {
        if (stream->server)
            return false;
        is_awaited = is_awaited || (stream->exchange.to_server.length && !stream->exchange.is_over);
    }
    return is_awaited && streams->server.is_leaving && may_redial(streams);
}

void streams_take_server(struct streams *streams)
{
    http2_free(&streams->server);
    http2_start(&streams->server, true);
    streams->to_server.length = 0;
    streams->has_server_answered = false;
}

bool streams_wants_client(const struct streams *streams)
{
    return !streams->is_over &&
           (streams->is_client_http2 || exchange_wants_requests(&streams->first->exchange));
}

bool streams_wants_server(const struct streams *streams)
{
    if (streams->is_over || streams->is_server_spent || streams->server.has_ended)
        return false;
    const struct exchange *exchange = streams->served ? &streams->served->exchange : NULL;
    return !exchange || (!exchange->is_over && !exchange->to_client.length);
}

void streams_hear_client(struct streams *streams, const char *bytes, size_t length, uint64_t second)
{
    if (streams->is_client_http2)
        http2_hear(&streams->client, bytes, length, second);
    else
        exchange_hear_client(&streams->first->exchange, bytes, length);
}

void streams_hear_server(struct streams *streams, const char *bytes, size_t length, bool is_broken,
                         uint64_t second)
{
    if (streams->is_server_http2) {
        http2_hear(&streams->server, bytes, length, second);
        return;
    }
    struct stream *stream = streams->served;
    /* An HTTP/1 server that speaks unasked is not to be trusted with another request. */
    streams->is_server_spent = !length || !stream || !stream->has_reached_server;
    if (stream && !stream->has_reached_server)
        turn_away(stream);
    else if (stream && is_broken && !length)
        stream->exchange.is_over = true;
    else if (stream)
        exchange_hear_server(&stream->exchange, bytes, length);
}

void streams_start(struct streams *streams)
{
    struct text *buffers[] = {&streams->to_server, &streams->to_client, &streams->piece};
    array_each (buffer, buffers)
        **buffer = text_new(&streams->arena);
    if (streams->is_server_http2)
        http2_start(&streams->server, true);
    if (streams->is_client_http2)
        http2_start(&streams->client, false);
    else
        add_stream(streams, NULL);
}

void streams_free(struct streams *streams)
{
    while (streams->first)
        remove_stream(streams, &streams->first);
    http2_free(&streams->client);
    http2_free(&streams->server);
    arena_wipe(&streams->arena);
}
