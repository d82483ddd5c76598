#include "runtime/proxy/broker/backlog.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "specs/base/arena.h"

static void add_block(struct backlog *backlog)
{
    struct backlog_block *block = malloc(sizeof *block);
    if (!block)
        out_of_memory();
    block->next = NULL;
    block->length = 0;
    *(backlog->last ? &backlog->last->next : &backlog->first) = block;
    backlog->last = block;
}

void backlog_add(struct backlog *backlog, const void *bytes, size_t length)
{
    for (size_t at = 0, step; at < length; at += step) {
        if (!backlog->last || backlog->last->length == BACKLOG_BLOCK_BYTES)
            add_block(backlog);
        struct backlog_block *block = backlog->last;
        step = MIN(length - at, BACKLOG_BLOCK_BYTES - block->length);
        memcpy(block->bytes + block->length, (const char *)bytes + at, step);
        block->length += step;
    }
}

void backlog_drop_first(struct backlog *backlog)
{
    struct backlog_block *block = backlog->first;
    if (!(backlog->first = block->next))
        backlog->last = NULL;
    explicit_bzero(block->bytes, block->length);
    free(block);
}

void backlog_clear(struct backlog *backlog)
{
    while (backlog->first)
        backlog_drop_first(backlog);
}
