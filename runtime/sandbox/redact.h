/* Masks secrets in a stream, however it is cut into pieces. It holds back at most an unfinished line. */
#pragma once

#include "specs/base/list.h"
#include "specs/base/text.h"

/* The most that one decision looks ahead. */
#define REDACT_WINDOW 4096

struct redactor {
    struct strings secrets;
    char held[4 * REDACT_WINDOW];
    size_t held_length;
    bool is_in_key, is_in_token, is_in_word;
    bool is_in_escape; /* after a backslash, or within a terminal's control sequence */
};

/* Adds each line of the secret on its own, so that none has to be waited for. */
void redactor_add_secret(struct arena *arena, struct redactor *redactor, const char *secret);
/* Adds to `masked` all that can be decided by now. A length of 0 ends the stream. */
void redactor_feed(struct redactor *redactor, const char *bytes, size_t length, struct text *masked);
