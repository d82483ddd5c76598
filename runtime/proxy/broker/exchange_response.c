/* From the server to the client: each response is parsed, scrubbed, and framed anew. */
#include "runtime/network/rules.h"
#include "runtime/proxy/broker/exchange_parts.h"
#include "runtime/proxy/broker/target.h"

/*
 * Response headers that are dropped. We write the framing headers ourselves, and Alt-Svc could point the
 * workload to a route that bypasses the broker.
 */
#define UNWANTED "connection keep-alive transfer-encoding trailer upgrade alt-svc"

static bool is_interim(const struct http_syntax *response)
{
    return response->status < ANSWER_OK && response->status != ANSWER_SWITCHING_PROTOCOLS;
}

static bool has_body(const struct exchange *exchange)
{
    return body_follows(exchange->response.syntax.status, text_is(exchange->request.syntax.method, "HEAD"));
}

/* Whether the body is one that we could not scrub. */
static bool is_opaque(const struct exchange *exchange)
{
    /* RPC protocols compress each message by itself. Only in gRPC's own framing can we tell which ones. */
    const char *encodings = grpc_is_content_of(&exchange->response)
                                ? "content-encoding"
                                : "content-encoding connect-content-encoding grpc-encoding";
    list_each (header, exchange->response.headers) {
        if (name_matches(header->name.bytes, "transfer-encoding") &&
            !name_matches(header->value.bytes, "chunked"))
            return true;
        if (name_matches(header->name.bytes, encodings) && exchange->turn.has_secret &&
            header->value.length && !name_matches(header->value.bytes, "identity"))
            return true;
    }
    return false;
}

static bool is_dropped(const struct exchange *exchange, const char *name)
{
    /* Scrubbing may change a body's length, and a cookie could be a session opened with the real secret. */
    return name_matches(name, UNWANTED) || (has_body(exchange) && name_matches(name, "content-length")) ||
           (exchange->secrets.count && name_matches(name, "set-cookie"));
}

static const char *scrubbed(struct exchange *exchange, const char *text)
{
    struct text result = text_new(&exchange->response.arena);
    scrubber_pass(&exchange->turn.scrubber, text, strlen(text), true, &result);
    return result.bytes;
}

/* The caller scrubs `out` as a whole. */
static void add_response_fields(struct exchange *exchange, const struct headers *fields, struct text *out)
{
    struct arena *arena = &exchange->response.arena;
    list_each (field, *fields) {
        const char *name = field->name.bytes, *value = field->value.bytes;
        if (is_dropped(exchange, name))
            continue;
        /* gRPC percent-encodes an error's text, and each library escapes other characters. */
        if (exchange->secrets.count && name_matches(name, "grpc-message")) {
            const char *decoded = target_unescape(arena, scrubbed(exchange, value));
            value = target_escape(arena, scrubbed(exchange, decoded), GRPC_UNESCAPED, false);
        }
        text_add_format(out, "%s: %s\r\n", name, value);
    }
}

static void write_response_head(struct exchange *exchange)
{
    struct head *response = &exchange->response;
    struct turn *turn = &exchange->turn;
    struct text head = text_new(&response->arena);
    text_add_format(&head, "HTTP/1.1 %u %s\r\n", response->syntax.status, response->start.bytes);
    add_response_fields(exchange, &response->headers, &head);
    text_add(&head, turn->is_chunking ? "Transfer-Encoding: chunked\r\n" : "");
    text_add(&head, exchange->is_websocket                ? WEBSOCKET "\r\n"
                    : turn->is_answering && turn->is_last ? "Connection: close\r\n\r\n"
                                                          : "\r\n");
    scrubber_pass(&turn->scrubber, head.bytes, head.length, true, &exchange->to_client);
}

static int on_response_head(void *context)
{
    struct exchange *exchange = ((struct head *)context)->context;
    struct turn *turn = &exchange->turn;
    struct http_syntax *syntax = &exchange->response.syntax;
    bool is_switch = syntax->status == ANSWER_SWITCHING_PROTOCOLS;
    bool is_modern = exchange->request.syntax.minor > 0;
    if (!head_finish(&exchange->response) || (is_switch && !(turn->wants_websocket && turn->is_sent)))
        return STOP;
    if (has_body(exchange) && is_opaque(exchange))
        return exchange_refuse(exchange, ANSWER_BAD_GATEWAY, RULE_PROTOCOL,
                               "the answer is compressed, and might hold the real value");
    redirects_learn(exchange->redirects, exchange->authority, &exchange->request, &exchange->response);
    if (!has_body(exchange))
        http_syntax_skip_body(syntax);
    if (!is_interim(syntax)) {
        exchange->is_websocket = is_switch;
        turn->is_answering = true;
        if (exchange->transcribes)
            transcript_begin_response(&exchange->transcript, &exchange->response);
        turn->is_chunking = has_body(exchange) && is_modern;
        /* Not by the request, whose type the workload can write so that only the server takes it for gRPC. */
        turn->is_grpc = grpc_is_content_of(&exchange->response);
        turn->is_last = turn->is_last || !turn->is_sent || !http_syntax_keeps_alive(syntax);
    }
    if (turn->is_answering || is_modern)
        write_response_head(exchange);
    return 0;
}

static void pass_body(struct exchange *exchange, const char *bytes, size_t length, bool is_end)
{
    struct scrubber *scrubber = &exchange->turn.scrubber;
    exchange->piece.length = 0;
    /* A gRPC message has told its length already, and so has each string in it. */
    scrubber->keeps_length = exchange->turn.is_grpc;
    scrubber_pass(scrubber, bytes, length, is_end, &exchange->piece);
    scrubber->keeps_length = false;
    if (exchange_transcribe(exchange, &exchange->transcript.entry.response, exchange->piece.bytes,
                            exchange->piece.length) < 0)
        return;
    body_add_piece(&exchange->to_client, exchange->piece.bytes, exchange->piece.length,
                   exchange->turn.is_chunking);
}

static int on_response_body(void *context, const char *bytes, size_t length)
{
    struct exchange *exchange = ((struct head *)context)->context;
    struct turn *turn = &exchange->turn;
    /* Nothing of a whole gRPC message is held back, since the server may now wait for the client's reply. */
    bool ends_message = turn->is_grpc && grpc_follow(&turn->messages, bytes, length);
    if (turn->messages.is_opaque && turn->has_secret)
        return exchange_refuse(exchange, ANSWER_BAD_GATEWAY, RULE_PROTOCOL,
                               "a gRPC message is compressed, and might hold the real value");
    pass_body(exchange, bytes, length, ends_message);
    return 0;
}

static void write_last_chunk(struct exchange *exchange)
{
    struct head *response = &exchange->response;
    struct text trailers = text_new(&response->arena);
    if (exchange->passes_trailers && head_finish_trailers(response))
        add_response_fields(exchange, &response->trailers, &trailers);
    text_add(&exchange->to_client, "0\r\n");
    scrubber_pass(&exchange->turn.scrubber, trailers.bytes, trailers.length, true, &exchange->to_client);
    text_add(&exchange->to_client, "\r\n");
}

static void end_response(struct exchange *exchange)
{
    pass_body(exchange, "", 0, true);
    /* Before the last chunk, so that the client sees a failure, and a response that it has is in the file. */
    if (!is_interim(&exchange->response.syntax))
        exchange_keep_transcript(exchange, false);
    if (exchange->is_over)
        return;
    if (exchange->turn.is_chunking)
        write_last_chunk(exchange);
    exchange->turn.is_answered = !is_interim(&exchange->response.syntax);
    head_restart(&exchange->response, true, exchange);
}

/* Returns how many bytes it has used. */
static size_t parse_response(struct exchange *exchange, const char *bytes, size_t length)
{
    static const struct http_handlers handlers = {head_on_start, head_on_name, head_on_value,
                                                  on_response_head, on_response_body};
    struct http_syntax *syntax = &exchange->response.syntax;
    size_t used = http_syntax_feed(syntax, &handlers, &exchange->response, bytes, length);
    if (syntax->progress == SYNTAX_ENDED)
        end_response(exchange);
    else if (syntax->progress == SYNTAX_MALFORMED && length)
        exchange_refuse(exchange, ANSWER_BAD_GATEWAY, RULE_PROTOCOL, "the answer is malformed");
    return used;
}

void exchange_hear_server(struct exchange *exchange, const char *bytes, size_t length)
{
    struct turn *turn = &exchange->turn;
    size_t used = 0;
    while (turn->is_asked && !turn->is_answered && !exchange->is_over) {
        used += parse_response(exchange, bytes + used, length - used);
        if (used == length)
            break;
    }
    if (exchange->is_websocket && length) {
        frames_pass(&exchange->frames, &turn->scrubber, bytes + used, length - used, &exchange->to_client);
    } else if (!length || used < length || (turn->is_answered && turn->is_last)) {
        exchange->is_over = true; /* also if it says what no one asked for */
    } else if (turn->is_answered) {
        exchange_start_turn(exchange);
        exchange_parse_request(exchange);
    }
}
