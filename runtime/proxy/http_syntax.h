/*
 * Splits HTTP/1 messages into their parts. http_syntax.c is the only user of the library that does it:
 * llhttp, or its forerunner http-parser on systems that have no llhttp.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The statuses that we send, or treat specially. */
enum http_answer {
    ANSWER_SWITCHING_PROTOCOLS = 101,
    ANSWER_OK = 200,
    ANSWER_NO_CONTENT = 204,
    ANSWER_MOVED_PERMANENTLY = 301,
    ANSWER_SEE_OTHER = 303,
    ANSWER_NOT_MODIFIED = 304,
    ANSWER_TEMPORARY_REDIRECT = 307,
    ANSWER_PERMANENT_REDIRECT = 308,
    ANSWER_BAD_REQUEST = 400,
    ANSWER_FORBIDDEN = 403,
    ANSWER_UPGRADE_REQUIRED = 426,
    ANSWER_BAD_GATEWAY = 502,
};

#define STOP (-1) /* from a handler, it makes the message malformed */

/* Each may be called many times for one text, with its pieces in order. */
struct http_handlers {
    int (*on_start)(void *context, const char *bytes, size_t length); /* a target, or a status's reason */
    int (*on_name)(void *context, const char *bytes, size_t length);
    int (*on_value)(void *context, const char *bytes, size_t length);
    int (*on_head)(void *context);
    int (*on_body)(void *context, const char *bytes, size_t length); /* without the chunks' framing */
};

/* One message. A request to upgrade is like any other, since it is the server's answer that decides. */
struct http_syntax {
    enum {
        SYNTAX_UNFINISHED,
        SYNTAX_ENDED,
        SYNTAX_MALFORMED,
    } progress;

    /* Known from `on_head` on. */
    const char *method;
    unsigned status, major, minor;
    bool is_chunked, has_length;
    uint64_t length;

    const struct http_handlers *handlers;
    void *context;
    size_t limit, framing; /* the second counts the bytes since the last piece of the body */
    bool has_advanced, skips_body;
    _Alignas(8) unsigned char parser[128];
};

/* `limit` bounds the head, and all that lies between two pieces of the body. */
void http_syntax_start(struct http_syntax *syntax, bool is_response, size_t limit);
/* Returns how many bytes it used, which is all unless `progress` changed. A length of 0 is the stream's end.
 */
size_t http_syntax_feed(struct http_syntax *syntax, const struct http_handlers *handlers, void *context,
                        const char *bytes, size_t length);

/* For `on_head`: this response has no body, whatever its headers say. */
void http_syntax_skip_body(struct http_syntax *syntax);
/* For `on_head`: whether another message may follow on the connection. */
bool http_syntax_keeps_alive(const struct http_syntax *syntax);

/* Every method that a request may have, and then NULL. */
extern const char *const http_methods[];
