/* The head of an HTTP message, collected from the parser's pieces. Pure. */
#pragma once

#include <http_parser.h>

#include "specs/base/list.h"
#include "specs/base/text.h"

#define MAX_HEAD_BYTES 65536
#define MAX_HEADERS 256

struct header {
    struct text name, value;
};

struct head {
    struct arena arena; /* also for whatever lasts as long as the message */
    http_parser parser;
    struct text start; /* a request's target, or a response's reason */
    struct LIST_OF(struct header) headers;
    bool is_in_value, is_whole;
    void *context;
};

/* For the next message. A zeroed head may be restarted. */
void head_restart(struct head *head, enum http_parser_type type, void *context);

/* The parser's callbacks. Trailers are dropped. */
int head_on_start(http_parser *parser, const char *bytes, size_t length);
int head_on_name(http_parser *parser, const char *bytes, size_t length);
int head_on_value(http_parser *parser, const char *bytes, size_t length);
/* Trims the values. False if the head has anything that could be read as structure when written again. */
must_check bool head_finish(struct head *head);

/* `names` are in lower case and separated by spaces, and may hold "*". */
bool name_matches(const char *name, const char *names);
/* The value of the last such header, or NULL. */
const char *head_find(const struct head *head, const char *names);
