/*
 * The input is a series of turns: a byte for who speaks, a byte of length, and that many bytes. It is played
 * with each pair of versions that has HTTP/2 in it.
 */
#include <sys/param.h>

#include "fuzz.h"
#include "runtime/proxy/broker/streams.h"

#define PLACEHOLDER PLACEHOLDER_START "0123"
#define REAL "zq9-real"
#define FROM_SERVER 1U
#define NOBODY_READS 2U /* so that buffers fill */

static int fetch(struct exchange *exchange, struct error *err)
{
    (void)err;
    static const char *path = "/a", *placeholder = PLACEHOLDER;
    static struct strings paths = {&path, 1, 0};
    static const struct profile_credential credential = {"TOKEN", .paths = &paths};
    exchange->secrets = (struct host_secrets){0};
    *list_add(&exchange->request.arena, &exchange->secrets) =
        (struct host_secret){&credential, {&placeholder, 1, 0}, .value = REAL};
    return 0;
}

static void record(struct exchange *exchange, const char *rule, const char *text)
{
    (void)exchange, (void)rule, (void)text;
}

static void settle(struct streams *streams, bool is_read, struct text *heard)
{
    do {
        if (is_read) {
            text_add_bytes(heard, streams->to_client.bytes, streams->to_client.length);
            text_drop(&streams->to_client, streams->to_client.length);
            text_drop(&streams->to_server, streams->to_server.length);
        }
        if (streams_needs_server(streams))
            streams_take_server(streams);
    } while (streams_advance(streams) || (is_read && streams_rest(streams, 0)));
}

static void converse(const char *bytes, size_t length, bool is_client_http2, bool is_server_http2)
{
    static struct redirects redirects;
    redirects.count = 0;
    auto_arena struct arena arena = {0};
    struct text said = text_new(&arena), heard = text_new(&arena);
    struct streams streams = {{"example.com", 443, .fetch = fetch, .record = record, .redirects = &redirects},
                              is_client_http2,
                              .is_server_http2 = is_server_http2};
    bool has_grpc = false;
    streams_start(&streams);
    if (is_client_http2)
        streams_hear_client(&streams, NGHTTP2_CLIENT_MAGIC, NGHTTP2_CLIENT_MAGIC_LEN, 0);
    for (size_t at = 2, size; at <= length && !streams.is_over; at += size + 2) {
        uint8_t kind = (uint8_t)bytes[at - 2];
        size = MIN((uint8_t)bytes[at - 1], length - at);
        if (kind & FROM_SERVER && streams_wants_server(&streams)) {
            streams_hear_server(&streams, bytes + at, size, false, 0);
        } else if (!(kind & FROM_SERVER) && size && streams_wants_client(&streams)) {
            streams_hear_client(&streams, bytes + at, size, 0);
            text_add_bytes(&said, bytes + at, size);
        }
        settle(&streams, !(kind & NOBODY_READS), &heard);
        has_grpc = has_grpc || memmem(said.bytes, said.length, "grpc", 4);
    }
    settle(&streams, true, &heard);
    /* A client may say it itself, and a gRPC server may send it in pieces, as several messages. */
    require(memmem(said.bytes, said.length, "zq9", 3) || has_grpc ||
            !memmem(heard.bytes, heard.length, REAL, strlen(REAL)));
    streams_free(&streams);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    converse((const char *)bytes, length, true, true);
    converse((const char *)bytes, length, true, false);
    converse((const char *)bytes, length, false, true);
    return 0;
}
