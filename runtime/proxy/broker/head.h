/* The head of an HTTP message, collected from the parser's pieces. Pure. */
#pragma once

#include "runtime/proxy/http_syntax.h"
#include "specs/base/list.h"
#include "specs/base/text.h"

#define MAX_HEAD_BYTES 65536
#define MAX_HEADERS 256

struct header {
    struct text name, value;
};

struct headers LIST_OF(struct header);

struct head {
    struct arena arena; /* also for whatever lasts as long as the message */
    struct http_syntax syntax;
    struct text start; /* a request's target, or a response's reason */
    struct headers headers, trailers;
    bool is_response, is_in_value, is_whole;
    void *context;
};

/* For the next message. A zeroed head may be restarted. */
void head_restart(struct head *head, bool is_response, void *context);

/* The parser's handlers, whose context is the head. */
int head_on_start(void *context, const char *bytes, size_t length);
int head_on_name(void *context, const char *bytes, size_t length);
int head_on_value(void *context, const char *bytes, size_t length);
/* Trims the values. False if the head has anything that could be read as structure when written again. */
must_check bool head_finish(struct head *head);
/* The same for the trailers, when the message has ended. */
must_check bool head_finish_trailers(struct head *head);
/* Whether a response with that status has a body. */
bool body_follows(unsigned long status, bool is_head_request);
/* Appends a piece of a body, if it is not empty. */
void body_add_piece(struct text *out, const char *bytes, size_t length, bool as_chunk);

/* `names` are in lower case and separated by spaces, and may hold "*". */
bool name_matches(const char *name, const char *names);
/* The value of the last such header, or NULL. */
const char *head_find(const struct head *head, const char *names);
