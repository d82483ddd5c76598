/*
 * The one way to read bytes that a workload sent. A read past the end gives zeros and sets `is_overrun`
 * permanently, so a parser can take all its fields in order and check for truncation once, at the end.
 */
#pragma once

#include "specs/base/compiler.h"

struct cursor {
    const uint8_t *next;
    size_t left;
    bool is_overrun;
};

static inline struct cursor cursor_over(const void *bytes, size_t length)
{
    return (struct cursor){bytes, length, false};
}

/* The next `length` bytes, as a cursor of their own. If they are not all there, both are overrun. */
struct cursor cursor_take(struct cursor *cursor, size_t length);
/* A big-endian number of up to four bytes. */
uint32_t cursor_number(struct cursor *cursor, size_t width);
/* A length of that width, then that many bytes. */
struct cursor cursor_take_counted(struct cursor *cursor, size_t width);
void cursor_copy(struct cursor *cursor, void *target, size_t length);
