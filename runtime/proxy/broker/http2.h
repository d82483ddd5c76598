/*
 * One HTTP/2 connection, to the client or to the server, by nghttp2. Its streams are read and written as
 * HTTP/1.1 text, so that an exchange (exchange.h) judges and scrubs both versions with the same code.
 * http2.c has the connection and its limits, and http2_stream.c the translation. Pure.
 */
#pragma once

#include <nghttp2/nghttp2.h>

#include "runtime/proxy/broker/backlog.h"
#include "runtime/proxy/broker/head.h"

/* How many more times a peer may do something that costs us work and achieves nothing. */
struct budget {
    uint64_t left, second;
};

struct http2 {
    nghttp2_session *session;
    bool is_to_server;
    struct http2_stream *streams; /* the oldest first */
    struct budget frames, cancellations;
    uint64_t second;   /* of the last bytes that were heard */
    bool is_leaving;   /* no more streams may start */
    bool has_refused;  /* a stream, because all connections together have too many */
    bool has_ended;    /* `session` is no longer used */
    const char *fault; /* why, if the peer was at fault */
};

struct http2_stream {
    struct http2 *connection;
    struct http2_stream *next;
    struct arena arena;
    int32_t id; /* 0 until a request to the server is written */
    bool is_accepted, is_head_request, is_closed, has_large_window;
    uint32_t error; /* that closed it */

    /* The message from the peer. */
    struct incoming {
        struct text method, path, authority, status, cookie, fields; /* of the HEADERS that are arriving */
        size_t size;                                                 /* of those, as the limit counts it */
        struct text heads;                                           /* translated, and not yet read */
        struct backlog body;
        uint64_t body_length;
        bool has_head, has_length, is_chunked, has_ended;
        bool is_read; /* to its end */
    } in;

    /* The message to the peer. */
    struct outgoing {
        struct head head;
        struct text body; /* that waits for the peer's window */
        bool is_submitted;
        bool is_written; /* to its end, by http2_stream_write */
        bool is_sent;    /* to its end, by http2_speak */
    } out;
};

/* The struct must not move afterwards. */
void http2_start(struct http2 *connection, bool is_to_server);
/* Also frees its streams. A zeroed one may be freed. */
void http2_free(struct http2 *connection);
/* `second` is the time by any steady clock. A length of 0 is the end. */
void http2_hear(struct http2 *connection, const char *bytes, size_t length, uint64_t second);
/* Appends frames until `out` is worth sending. True if it added any. */
bool http2_speak(struct http2 *connection, struct text *out);
/* Tells the peer to start no more streams here. */
void http2_leave(struct http2 *connection);

/* The client's next new stream whose head has come, or NULL. */
struct http2_stream *http2_accept(struct http2 *connection);
/* A stream for a request to the server. */
struct http2_stream *http2_open(struct http2 *connection);
/* Frees it, and resets it with `error` if it is still open. NULL is ignored. */
void http2_close(struct http2_stream *stream, uint32_t error);

/* Appends the next piece of the peer's message, and lets the peer send as much again. False if none is here.
 */
bool http2_stream_read(struct http2_stream *stream, struct text *out);
/* Takes from `text` what can be sent now, up to the end of one message. True if it took any. */
bool http2_stream_write(struct http2_stream *stream, struct text *text);
/* Whether the peer's message will never be whole, and all that came of it has been read. */
bool http2_stream_is_cut(const struct http2_stream *stream);

/* Between the two files. */
struct http2_stream *http2_find(const struct http2 *connection, int32_t id);
/* False if the head is too large, or could be read as something else in HTTP/1.1. */
must_check bool http2_stream_take_field(struct http2_stream *stream, const char *name, const char *value);
void http2_stream_end_fields(struct http2_stream *stream, bool ends_stream);
