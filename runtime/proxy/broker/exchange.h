/*
 * The HTTP of one brokered connection, one request at a time. Each message is parsed and written anew, so
 * both ends see the framing that we saw. Pure, but for its callbacks.
 */
#pragma once

#include "runtime/proxy/broker/frames.h"
#include "runtime/proxy/broker/grpc.h"
#include "runtime/proxy/broker/redirects.h"
#include "runtime/proxy/broker/request.h"
#include "runtime/proxy/http_reader.h"
#include "runtime/proxy/recording/transcript.h"

struct exchange {
    /* Given. */
    const char *host;
    uint16_t port;
    bool is_listed;
    struct host_secrets secrets;
    /* Fills in `secrets` and `rules` for each request, in `request.arena`. */
    int (*fetch)(struct exchange *exchange, struct error *err);
    /* A denial with its reason, or with no rule the use of the credential that `text` names. */
    void (*record)(struct exchange *exchange, const char *rule, const char *text);
    void *context;
    struct redirects *redirects;       /* shared, because a client may follow one on another connection */
    const struct request_rules *rules; /* as in struct request */
    /* With `rules`: called for each request, once it is judged. */
    void (*note)(struct exchange *exchange, const struct request *request);
    bool is_plain;        /* it has no TLS */
    bool passes_trailers; /* of responses. Few HTTP/1 clients expect any */
    bool transcribes;     /* each request and its response, for a recording or a replay */
    /* If it is set: records `transcript`. */
    int (*keep)(struct exchange *exchange, struct error *err);

    /* For the caller to send, and to drop as it does. */
    struct text to_server, to_client;
    bool is_over; /* nothing more will be added */

    struct arena arena;
    const char *authority; /* the host, with its port unless that is the scheme's */
    struct text unparsed, piece;
    struct text held; /* the body of a request whose head waits for it */
    size_t most_held;
    struct http_reader checker;
    struct head request, response;
    bool is_websocket;
    struct frames frames;
    struct transcript transcript;
    /* Of the current request, in its arena. */
    struct turn {
        struct scrubber scrubber;
        bool is_holding, is_asked, is_sent, has_secret, wants_websocket, is_last;
        bool is_answering, is_chunking, is_answered;
        bool is_grpc;
        struct grpc_messages messages;
    } turn;
};

void exchange_start(struct exchange *exchange);
void exchange_free(struct exchange *exchange);

/* Ends it. Only the first line of `reason` is logged, and the client gets all of it. Returns STOP. */
int exchange_refuse(struct exchange *exchange, enum http_answer status, const char *rule, const char *reason);

/* False while the last bytes from the client are not yet passed on. */
bool exchange_wants_requests(const struct exchange *exchange);
void exchange_hear_client(struct exchange *exchange, const char *bytes, size_t length);
/* A length of 0 is the end. */
void exchange_hear_server(struct exchange *exchange, const char *bytes, size_t length);
