/* From the client to the server: each request is parsed, judged by request.c, and framed anew. */
#include <inttypes.h>

#include "runtime/network/rules.h"
#include "runtime/proxy/broker/exchange_parts.h"
#include "runtime/proxy/broker/signing.h"

/* Of the bodies that must be whole before they can be signed: each, and those of all open connections. */
#define MAX_HELD_BODY (4 << 20)
#define MAX_HELD_BODIES (64 << 20)

static size_t held_by_all;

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
        return exchange_refuse(exchange,
                               text_is(request.rule, RULE_PROTOCOL) ? ANSWER_BAD_REQUEST : ANSWER_FORBIDDEN,
                               request.rule, request.reason);
    write_request_framing(exchange, &request.sent);
    /* This status makes clients that can, such as Codex, use plain requests instead. */
    if (exchange->transcribes && turn->wants_websocket)
        return exchange_refuse(exchange, ANSWER_UPGRADE_REQUIRED, RULE_RECORD,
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
    struct exchange *exchange = ((struct head *)context)->context;
    struct error err;
    if (!head_finish(&exchange->request))
        return STOP;
    if (exchange->fetch(exchange, &err) < 0)
        return exchange_refuse(exchange, ANSWER_BAD_GATEWAY, RULE_SECRET_FILE, err.message);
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
        return exchange_refuse(exchange, ANSWER_BAD_REQUEST, RULE_PROTOCOL,
                               "a signed body of more than 4 MiB needs its hash in X-Amz-Content-Sha256");
    if (held_by_all + growth > MAX_HELD_BODIES)
        return exchange_refuse(exchange, ANSWER_BAD_GATEWAY, RULE_NETWORK_LIMIT,
                               "too many signed bodies are in memory");
    exchange->most_held += growth;
    held_by_all += growth;
    text_add_bytes(&exchange->held, bytes, length);
    return 0;
}

void exchange_release_held(struct exchange *exchange)
{
    held_by_all -= exchange->most_held;
    exchange->most_held = 0;
}

static int on_request_body(void *context, const char *bytes, size_t length)
{
    struct exchange *exchange = ((struct head *)context)->context;
    if (exchange->turn.is_holding)
        return hold_body(exchange, bytes, length);
    body_add_piece(&exchange->to_server, bytes, length, exchange->request.syntax.is_chunked);
    return exchange_transcribe(exchange, &exchange->transcript.entry.request, bytes, length);
}

/* A reload may have come since the head did, and freed what was fetched then. */
static void pass_held_request(struct exchange *exchange)
{
    struct error err;
    exchange->turn.is_holding = false;
    if (exchange->fetch(exchange, &err) < 0)
        exchange_refuse(exchange, ANSWER_BAD_GATEWAY, RULE_SECRET_FILE, err.message);
    else if (pass_request_head(exchange) == 0)
        on_request_body(&exchange->request, exchange->held.bytes, exchange->held.length);
}

void exchange_parse_request(struct exchange *exchange)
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
        exchange_refuse(exchange, ANSWER_BAD_REQUEST, RULE_PROTOCOL, "the request is malformed");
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
        exchange_refuse(exchange, ANSWER_FORBIDDEN, RULE_HOST_MISMATCH,
                        "the Host header is not the server name");
    else if (status == REQUEST_MALFORMED)
        exchange_refuse(exchange, ANSWER_BAD_REQUEST, RULE_PROTOCOL,
                        "the request is malformed, or ambiguous");
    text_add_bytes(&exchange->unparsed, bytes, length);
    exchange_parse_request(exchange);
}

bool exchange_wants_requests(const struct exchange *exchange)
{
    return !exchange->is_over && !exchange->to_server.length &&
           (exchange->is_websocket || !exchange->unparsed.length);
}
