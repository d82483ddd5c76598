/* A queue of bytes that gives its memory back, wiped, as it is read. Pure. */
#pragma once

#include <stddef.h>

#define BACKLOG_BLOCK_BYTES 16384

/* Zeroed, it is empty. */
struct backlog {
    struct backlog_block {
        struct backlog_block *next;
        size_t length;
        char bytes[BACKLOG_BLOCK_BYTES];
    } * first, *last;
};

void backlog_add(struct backlog *backlog, const void *bytes, size_t length);
/* Removes `first`, which must be there. */
void backlog_drop_first(struct backlog *backlog);
void backlog_clear(struct backlog *backlog);
