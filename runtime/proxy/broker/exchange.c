#include "runtime/proxy/broker/exchange_parts.h"

#include "runtime/network/rules.h"

static const char *phrase_of(enum http_answer refusal)
{
    return refusal == ANSWER_FORBIDDEN          ? "Forbidden"
           : refusal == ANSWER_UPGRADE_REQUIRED ? "Upgrade Required"
           : refusal == ANSWER_BAD_GATEWAY      ? "Bad Gateway"
                                                : "Bad Request";
}

int exchange_refuse(struct exchange *exchange, enum http_answer status, const char *rule, const char *reason)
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

/* What cannot be recorded does not pass, or the recording would be incomplete in silence. */
int exchange_transcribe(struct exchange *exchange, struct har_message *message, const char *bytes,
                        size_t length)
{
    if (!exchange->transcribes || (!exchange->is_over && transcript_add(&message->body, bytes, length)))
        return 0;
    return exchange_refuse(
        exchange, ANSWER_BAD_REQUEST, RULE_RECORD,
        arena_format(&exchange->arena, "the bodies under way are larger than %d MiB", MAX_TRANSCRIBED_MIB));
}

void exchange_keep_transcript(struct exchange *exchange, bool is_cut)
{
    struct error err;
    if (exchange->keep && exchange->transcript.entry.status) {
        transcript_end(&exchange->transcript, is_cut);
        if (exchange->keep(exchange, &err) < 0)
            exchange_refuse(exchange, ANSWER_BAD_GATEWAY, RULE_RECORD, err.message);
    }
    transcript_clear(&exchange->transcript);
}

void exchange_start_turn(struct exchange *exchange)
{
    head_restart(&exchange->request, false, exchange);
    exchange->turn = (struct turn){.scrubber = scrubber_new(&exchange->request.arena)};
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
    exchange_start_turn(exchange);
}

void exchange_free(struct exchange *exchange)
{
    exchange_release_held(exchange);
    exchange->is_over = false; /* or a failure to record would go unreported */
    exchange_keep_transcript(exchange, true);
    arena_wipe(&exchange->request.arena);
    arena_wipe(&exchange->response.arena);
    arena_wipe(&exchange->arena);
}
