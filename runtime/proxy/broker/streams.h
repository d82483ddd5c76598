/*
 * A brokered connection of which one side or both speak HTTP/2. Each of the client's streams gets an exchange
 * of its own, which alone decides what passes; this only carries text to and from it. Pure, but for the
 * exchanges' callbacks.
 */
#pragma once

#include "runtime/proxy/broker/exchange.h"
#include "runtime/proxy/broker/http2.h"

struct streams {
    /* Given. */
    struct exchange model; /* with only what an exchange is given, for each to start as a copy of */
    bool is_client_http2, is_server_http2;
    bool is_last_server; /* none may be dialled after it. It can be set at any time */

    /* For the caller to send, and to drop as it does. */
    struct text to_server, to_client;
    bool is_over; /* nothing more will be added */

    struct arena arena;
    struct text piece;
    struct http2 client, server;
    struct stream *first;     /* the oldest. An HTTP/1 client has just one, for all its requests */
    struct stream *served;    /* by an HTTP/1 server, which takes them in turn */
    bool is_server_spent;     /* an HTTP/1 server can take no more requests */
    bool has_server_answered; /* on this connection */
    bool may_redial;          /* should the server leave, as things stood at the start of this round */
};

/* The struct must not move afterwards. */
void streams_start(struct streams *streams);
void streams_free(struct streams *streams);

bool streams_wants_client(const struct streams *streams);
bool streams_wants_server(const struct streams *streams);
/* `second` is the time by any steady clock. */
void streams_hear_client(struct streams *streams, const char *bytes, size_t length, uint64_t second);
/* A length of 0 is the end, which with `is_broken` was not in good order. */
void streams_hear_server(struct streams *streams, const char *bytes, size_t length, bool is_broken,
                         uint64_t second);
/* Moves each stream on by one piece. False if nothing can move until more is heard or sent. */
bool streams_advance(struct streams *streams);
/* For when nothing moves, and all of `to_client` is written. True if streams_advance has more to do now. */
bool streams_rest(struct streams *streams, uint64_t second);

/* Whether the server has left, and a request waits for a new connection to it, which must speak HTTP/2. */
bool streams_needs_server(const struct streams *streams);
/* When that connection is there. */
void streams_take_server(struct streams *streams);
