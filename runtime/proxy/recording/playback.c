#include "runtime/proxy/recording/playback.h"

#include <sys/param.h>

#include "runtime/network/rules.h"

#define PIECE_BYTES 16384
#define FRAMING "connection keep-alive transfer-encoding"

static void say(struct exchange *exchange, const char *text)
{
    exchange_hear_server(exchange, text, strlen(text));
}

static bool has_body(const struct har_entry *entry)
{
    return body_follows(entry->status, text_is(entry->method, "HEAD"));
}

static void play_head(const struct har_entry *entry, struct exchange *exchange)
{
    auto_arena struct arena arena = {0};
    struct text head = text_new(&arena);
    text_add_format(&head, "HTTP/1.1 %u %s\r\n", entry->status, entry->reason);
    list_each (header, entry->response.headers)
        if (!name_matches(header->key, has_body(entry) ? FRAMING " content-length" : FRAMING))
            text_add_format(&head, "%s: %s\r\n", header->key, header->value);
    text_add(&head, has_body(entry) ? "Transfer-Encoding: chunked\r\n\r\n" : "\r\n");
    say(exchange, head.bytes);
}

/* Up to the next empty line, so that each server-sent event is a chunk of its own. */
static size_t next_piece(const char *bytes, size_t left)
{
    size_t most = MIN(left, PIECE_BYTES);
    for (const char *end = bytes; (end = memchr(end, '\n', most - (size_t)(end - bytes))); end++)
        if ((end - bytes >= 1 && end[-1] == '\n') || (end - bytes >= 2 && memcmp(end - 2, "\n\r", 2) == 0))
            return (size_t)(end + 1 - bytes);
    return most;
}

static void play_body(struct playback *playback, struct exchange *exchange)
{
    const struct har_entry *entry = playback->entry;
    const char *rest = entry->response.body.bytes + playback->played;
    size_t length = next_piece(rest, entry->response.body.length - playback->played);
    if (!length) {
        *playback = (struct playback){0};
        say(exchange, entry->is_cut ? "" : "0\r\n\r\n");
        return;
    }
    auto_arena struct arena arena = {0};
    struct text chunk = text_new(&arena);
    body_add_piece(&chunk, rest, length, true);
    playback->played += length;
    exchange_hear_server(exchange, chunk.bytes, chunk.length);
}

static void answer(struct playback *playback, struct recording *recording, struct exchange *exchange)
{
    auto_arena struct arena arena = {0};
    const char *miss;
    const struct har_entry *entry = recording_find(recording, &exchange->transcript.entry, &arena, &miss);
    *playback = (struct playback){.entry = entry && has_body(entry) ? entry : NULL};
    if (entry) {
        play_head(entry, exchange);
        return;
    }
    /* Clients try a server's error again, and take 403 for a bad key. This one they show, and give up. */
    exchange_refuse(exchange, ANSWER_BAD_REQUEST, RULE_REPLAY, miss);
}

bool playback_advance(struct playback *playback, struct recording *recording, struct exchange *exchange)
{
    bool has_taken = exchange->to_server.length;
    text_drop(&exchange->to_server, exchange->to_server.length);
    if (exchange->is_over || exchange->to_client.length || !exchange->turn.is_asked)
        return has_taken;

    if (playback->entry) {
        play_body(playback, exchange);
    } else if (exchange->turn.is_sent) {
        answer(playback, recording, exchange);
    } else if (!playback->has_invited && head_find(&exchange->request, "expect")) {
        playback->has_invited = true;
        say(exchange, "HTTP/1.1 100 Continue\r\n\r\n");
    } else {
        return has_taken;
    }
    return true;
}
