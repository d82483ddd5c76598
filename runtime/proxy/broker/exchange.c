#include "runtime/proxy/broker/exchange.h"

#include <inttypes.h>

#include "runtime/network/rules.h"
#include "runtime/proxy/broker/signing.h"
#include "runtime/proxy/broker/target.h"

/* From the parser's callbacks. */
#define STOP (-1)

/*
 * Response headers that are dropped. We write the framing headers ourselves, and Alt-Svc could point the
 * workload to a route that bypasses the broker.
 */
#define UNWANTED "connection keep-alive transfer-encoding trailer upgrade alt-svc"
#define WEBSOCKET "Connection: Upgrade\r\nUpgrade: websocket\r\n"

/* Of the bodies that must be whole before they can be signed: each, and those of all open connections. */
#define MAX_HELD_BODY (4 << 20)
#define MAX_HELD_BODIES (64 << 20)

static size_t held_by_all;

static struct exchange *exchange_of(const struct head *head)
{
    return head->context;
}

static const char *phrase_of(enum http_answer refusal)
{
    return refusal == ANSWER_FORBIDDEN          ? "Forbidden"
           : refusal == ANSWER_UPGRADE_REQUIRED ? "Upgrade Required"
           : refusal == ANSWER_BAD_GATEWAY      ? "Bad Gateway"
                                                : "Bad Request";
}

static int refuse(struct exchange *exchange, enum http_answer status, const char *rule, const char *reason)
{
    if (exchange->is_over)
        return STOP;
    exchange->is_over = true;
    exchange->to_server.length = 0;
    transcript_clear(&exchange->transcript);
    exchange->record(exchange, rule, arena_copy(&exchange->arena, reason, strcspn(reason, "\n")));
    /*
     * Do not tell the workload why a secret could not be read: the reason names the secret's path on the
     * host.
     */
    const char *body = arena_format(&exchange->arena, "agentrt: denied [%s]: %s\n", rule,
                                    text_is(rule, RULE_SECRET_FILE) ? "the secret cannot be read" : reason);
    const struct turn *turn = &exchange->turn;
    bool takes_grpc_status = turn->is_answering
                                 ? turn->is_grpc && turn->is_chunking && exchange->passes_trailers
                                 : grpc_is_content_of(&exchange->request);
    if (takes_grpc_status)
        grpc_write_refusal(&exchange->to_client, turn->is_answering, status, body);
    else if (!turn->is_answering)
        text_add_format(&exchange->to_client,
                        "HTTP/1.1 %d %s\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\n"
                        "Connection: close\r\n\r\n%s",
                        status, phrase_of(status), strlen(body), body);
    return STOP;
}

void exchange_refuse(struct exchange *exchange, enum http_answer status, const char *rule, const char *reason)
{
    refuse(exchange, status, rule, reason);
}

static const char *transcript_rule(const struct exchange *exchange)
{
    return exchange->keep ? RULE_RECORD : RULE_REPLAY;
}

/* What cannot be recorded does not pass, or the recording would be incomplete in silence. */
static int transcribe(struct exchange *exchange, struct har_message *message, const char *bytes,
                      size_t length)
{
    if (!exchange->transcribes || (!exchange->is_over && transcript_add(&message->body, bytes, length)))
        return 0;
    return refuse(
        exchange, ANSWER_BAD_REQUEST, transcript_rule(exchange),
        arena_format(&exchange->arena, "the bodies under way are larger than %d MiB", MAX_TRANSCRIBED_MIB));
}

static void keep_transcript(struct exchange *exchange, bool is_cut)
{
    struct error err;
    if (exchange->keep && exchange->transcript.entry.status) {
        transcript_end(&exchange->transcript, is_cut);
        if (exchange->keep(exchange, &err) < 0)
            refuse(exchange, ANSWER_BAD_GATEWAY, RULE_RECORD, err.message);
    }
    transcript_clear(&exchange->transcript);
}

/*
 * Many servers leave the body of such a request unread. On a connection that stays open they would take it
 * for the next request, which no rule has judged.
 */
static bool has_unexpected_body(const struct http_syntax *request)
{
    return text_is_one_of(request->method, "GET HEAD OPTIONS") &&
           (request->is_chunked || (request->has_length && request->length));
}

static void write_request_framing(struct exchange *exchange, struct text *head)
{
    const struct http_syntax *syntax = &exchange->request.syntax;
    struct turn *turn = &exchange->turn;
    const char *upgrade = head_find(&exchange->request, "upgrade");
    turn->wants_websocket = upgrade && name_matches(upgrade, "websocket") && !has_unexpected_body(syntax);
    turn->is_last = !http_syntax_keeps_alive(syntax) || syntax->minor == 0 || has_unexpected_body(syntax);
    if (syntax->is_chunked)
        text_add(head, "Transfer-Encoding: chunked\r\n");
    else if (syntax->has_length)
        text_add_format(head, "Content-Length: %" PRIu64 "\r\n", syntax->length);
    text_add(head, turn->wants_websocket ? WEBSOCKET "\r\n"
                   : turn->is_last       ? "Connection: close\r\n\r\n"
                                         : "\r\n");
}

static int pass_request_head(struct exchange *exchange)
{
    struct turn *turn = &exchange->turn;
    struct request request = {&exchange->request,         &exchange->secrets,       exchange->is_listed,
                              exchange->authority,        .rules = exchange->rules, .body = &exchange->held,
                              .scrubber = &turn->scrubber};
    request.is_presigned = redirects_hold(exchange->redirects, exchange->authority, &exchange->request);
    request.is_transcribed = exchange->transcribes;
    bool is_allowed = request_rewrite(&request);
    if (exchange->rules)
        exchange->note(exchange, &request);
    if (!is_allowed)
        return refuse(exchange, text_is(request.rule, RULE_PROTOCOL) ? ANSWER_BAD_REQUEST : ANSWER_FORBIDDEN,
                      request.rule, request.reason);
    write_request_framing(exchange, &request.sent);
    /* This status makes clients that can, such as Codex, use plain requests instead. */
    if (exchange->transcribes && turn->wants_websocket)
        return refuse(exchange, ANSWER_UPGRADE_REQUIRED, transcript_rule(exchange),
                      "a recording holds no WebSocket");
    if (exchange->transcribes)
        transcript_begin(&exchange->transcript, exchange->is_plain, exchange->authority, &exchange->request);
    list_each (secret, exchange->secrets) {
        if (secret->is_used)
            exchange->record(exchange, NULL, secret->credential->env);
        turn->has_secret = turn->has_secret || (secret->is_used && !secret->credential->sign);
    }
    text_add(&exchange->to_server, request.sent.bytes);
    turn->is_asked = true;
    return 0;
}

static int on_request_head(void *context)
{
    struct exchange *exchange = exchange_of(context);
    struct error err;
    if (!head_finish(&exchange->request))
        return STOP;
    if (exchange->fetch(exchange, &err) < 0)
        return refuse(exchange, ANSWER_BAD_GATEWAY, RULE_SECRET_FILE, err.message);
    exchange->held.length = 0;
    exchange->turn.is_holding = signing_needs_body(&exchange->secrets, &exchange->request);
    if (!exchange->turn.is_holding)
        return pass_request_head(exchange);
    /* The server cannot invite the body, as it hears nothing before that is whole. */
    if (head_find(&exchange->request, "expect") && exchange->request.syntax.minor > 0)
        text_add(&exchange->to_client, "HTTP/1.1 100 Continue\r\n\r\n");
    return 0;
}

/* Buffers do not shrink, so a connection counts with its largest body until it ends. */
static int hold_body(struct exchange *exchange, const char *bytes, size_t length)
{
    size_t size = exchange->held.length + length;
    size_t growth = size > exchange->most_held ? size - exchange->most_held : 0;
    if (size > MAX_HELD_BODY)
        return refuse(exchange, ANSWER_BAD_REQUEST, RULE_PROTOCOL,
                      "a signed body of more than 4 MiB needs its hash in X-Amz-Content-Sha256");
    if (held_by_all + growth > MAX_HELD_BODIES)
        return refuse(exchange, ANSWER_BAD_GATEWAY, RULE_NETWORK_LIMIT,
                      "too many signed bodies are in memory");
    exchange->most_held += growth;
    held_by_all += growth;
    text_add_bytes(&exchange->held, bytes, length);
    return 0;
}

static int on_request_body(void *context, const char *bytes, size_t length)
{
    struct exchange *exchange = exchange_of(context);
    if (exchange->turn.is_holding)
        return hold_body(exchange, bytes, length);
    body_add_piece(&exchange->to_server, bytes, length, exchange->request.syntax.is_chunked);
    return transcribe(exchange, &exchange->transcript.entry.request, bytes, length);
}

/* A reload may have come since the head did, and freed what was fetched then. */
static void pass_held_request(struct exchange *exchange)
{
    struct error err;
    exchange->turn.is_holding = false;
    if (exchange->fetch(exchange, &err) < 0)
        refuse(exchange, ANSWER_BAD_GATEWAY, RULE_SECRET_FILE, err.message);
    else if (pass_request_head(exchange) == 0)
        on_request_body(&exchange->request, exchange->held.bytes, exchange->held.length);
}

static void parse_request(struct exchange *exchange)
{
    static const struct http_handlers handlers = {head_on_start, head_on_name, head_on_value, on_request_head,
                                                  on_request_body};
    struct http_syntax *syntax = &exchange->request.syntax;
    struct text *unparsed = &exchange->unparsed;
    if (exchange->turn.is_sent || exchange->is_over || !unparsed->length)
        return;
    text_drop(unparsed,
              http_syntax_feed(syntax, &handlers, &exchange->request, unparsed->bytes, unparsed->length));
    if (syntax->progress == SYNTAX_MALFORMED)
        refuse(exchange, ANSWER_BAD_REQUEST, RULE_PROTOCOL, "the request is malformed");
    exchange->turn.is_sent = syntax->progress == SYNTAX_ENDED;
    if (exchange->turn.is_sent && exchange->turn.is_holding)
        pass_held_request(exchange);
    if (exchange->turn.is_sent && syntax->is_chunked && !exchange->is_over)
        text_add(&exchange->to_server, "0\r\n\r\n");
}

void exchange_hear_client(struct exchange *exchange, const char *bytes, size_t length)
{
    if (exchange->is_websocket) {
        text_add_bytes(&exchange->to_server, bytes, length);
        return;
    }
    /*
     * Apply the same checks as to plain HTTP: exactly one Host header, which names this connection's host,
     * and framing that every server reads the same way.
     */
    enum http_status_so_far status = http_reader_feed(&exchange->checker, bytes, length);
    if (status == REQUEST_FOR_OTHER_HOST)
        refuse(exchange, ANSWER_FORBIDDEN, RULE_HOST_MISMATCH, "the Host header is not the server name");
    else if (status == REQUEST_MALFORMED)
        refuse(exchange, ANSWER_BAD_REQUEST, RULE_PROTOCOL, "the request is malformed, or ambiguous");
    text_add_bytes(&exchange->unparsed, bytes, length);
    parse_request(exchange);
}

static bool is_interim(const struct http_syntax *response)
{
    return response->status < ANSWER_OK && response->status != ANSWER_SWITCHING_PROTOCOLS;
}

static bool has_body(const struct exchange *exchange)
{
    unsigned status = exchange->response.syntax.status;
    return status >= ANSWER_OK && status != ANSWER_NO_CONTENT && status != ANSWER_NOT_MODIFIED &&
           !text_is(exchange->request.syntax.method, "HEAD");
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
    struct exchange *exchange = exchange_of(context);
    struct turn *turn = &exchange->turn;
    struct http_syntax *syntax = &exchange->response.syntax;
    bool is_switch = syntax->status == ANSWER_SWITCHING_PROTOCOLS;
    bool is_modern = exchange->request.syntax.minor > 0;
    if (!head_finish(&exchange->response) || (is_switch && !(turn->wants_websocket && turn->is_sent)))
        return STOP;
    if (has_body(exchange) && is_opaque(exchange))
        return refuse(exchange, ANSWER_BAD_GATEWAY, RULE_PROTOCOL,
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
    if (transcribe(exchange, &exchange->transcript.entry.response, exchange->piece.bytes,
                   exchange->piece.length) < 0)
        return;
    body_add_piece(&exchange->to_client, exchange->piece.bytes, exchange->piece.length,
                   exchange->turn.is_chunking);
}

static int on_response_body(void *context, const char *bytes, size_t length)
{
    struct exchange *exchange = exchange_of(context);
    struct turn *turn = &exchange->turn;
    /* Nothing of a whole gRPC message is held back, since the server may now wait for the client's reply. */
    bool ends_message = turn->is_grpc && grpc_follow(&turn->messages, bytes, length);
    if (turn->messages.is_opaque && turn->has_secret)
        return refuse(exchange, ANSWER_BAD_GATEWAY, RULE_PROTOCOL,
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
        keep_transcript(exchange, false);
    if (exchange->is_over)
        return;
    if (exchange->turn.is_chunking)
        write_last_chunk(exchange);
    exchange->turn.is_answered = !is_interim(&exchange->response.syntax);
    head_restart(&exchange->response, true, exchange);
}

static void start_turn(struct exchange *exchange)
{
    head_restart(&exchange->request, false, exchange);
    exchange->turn = (struct turn){.scrubber = scrubber_new(&exchange->request.arena)};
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
        refuse(exchange, ANSWER_BAD_GATEWAY, RULE_PROTOCOL, "the answer is malformed");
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
        start_turn(exchange);
        parse_request(exchange);
    }
}

bool exchange_wants_requests(const struct exchange *exchange)
{
    return !exchange->is_over && !exchange->to_server.length &&
           (exchange->is_websocket || !exchange->unparsed.length);
}

void exchange_start(struct exchange *exchange)
{
    struct text *buffers[] = {&exchange->to_server, &exchange->to_client, &exchange->unparsed,
                              &exchange->piece, &exchange->held};
    array_each (buffer, buffers)
        **buffer = text_new(&exchange->arena);
    exchange->authority = exchange->port == (exchange->is_plain ? HTTP_PORT : HTTPS_PORT)
                              ? exchange->host
                              : arena_format(&exchange->arena, "%s:%u", exchange->host, exchange->port);
    http_reader_start(&exchange->checker, exchange->host);
    head_restart(&exchange->response, true, exchange);
    start_turn(exchange);
}

void exchange_free(struct exchange *exchange)
{
    held_by_all -= exchange->most_held;
    exchange->most_held = 0;
    exchange->is_over = false; /* or a failure to record would go unreported */
    keep_transcript(exchange, true);
    arena_wipe(&exchange->request.arena);
    arena_wipe(&exchange->response.arena);
    arena_wipe(&exchange->arena);
}
