/* Strings: comparing them, building them, and making them safe to show. */
#pragma once

#include <string.h>

#include "specs/base/arena.h"

/* NULL equals nothing, itself included. */
static inline bool text_is(const char *a, const char *b)
{
    return a && b && strcmp(a, b) == 0;
}

static inline bool text_is_empty(const char *text)
{
    return !text || !*text;
}

/* What follows the prefix, or NULL if the text does not start with it. */
static inline const char *text_after(const char *text, const char *prefix)
{
    size_t length = strlen(prefix);
    return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

bool text_ends_with(const char *text, const char *suffix);
/* `words` is separated by single spaces. */
bool text_is_one_of(const char *text, const char *words);

/* FNV-1a, which does not resist an attacker. Stored names depend on it. */
uint64_t text_hash(const char *text);

/* A growing buffer that always ends in a NUL, which `length` does not count. */
struct text {
    struct arena *arena;
    char *bytes;
    size_t length, capacity;
};

struct text text_new(struct arena *arena);
void text_add(struct text *text, const char *string);
void text_add_bytes(struct text *text, const void *bytes, size_t length);
void text_add_format(struct text *text, const char *format, ...) printf_like(2, 3);
/* Removes bytes from its start. */
void text_drop(struct text *text, size_t length);

/* The length of the valid UTF-8 sequence that starts here, or 0. */
size_t text_utf8_length(const char *bytes, size_t available);
/* The same, and which character that is. */
size_t text_utf8_decode(const char *bytes, size_t available, uint32_t *character);
bool text_is_utf8(const char *text);
/* Whether a file that should start with ASCII was saved as UTF-16 or UTF-32, with or without a byte order
 * mark. */
bool text_looks_like_utf16(const char *bytes, size_t length);
/*
 * Whether a character has no shape of its own, so that it could steer a terminal, reorder a line or hide
 * text.
 */
bool text_is_invisible(uint32_t character);
/* Invisible characters and invalid UTF-8 become \xNN, byte by byte. */
const char *text_printable(struct arena *arena, const char *string);
/* Each NUL, and each byte that is no UTF-8, becomes U+FFFD. */
const char *text_as_utf8(struct arena *arena, const struct text *text);
