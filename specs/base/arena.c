#include "specs/base/arena.h"

#include <errno.h>
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "specs/base/log.h"

/* Under AddressSanitizer each allocation gets a block of its own, so that an overrun is detected. */
#ifdef AGENTRT_SANITIZE
#define BLOCK_SIZE 0
#else
#define BLOCK_SIZE (32 * 1024)
#endif

struct arena_block {
    struct arena_block *older;
    size_t used, size;
    alignas(max_align_t) unsigned char bytes[];
};

_Noreturn void out_of_memory(void)
{
    static bool reported; /* logging allocates too */
    if (!reported) {
        reported = true;
        log_error("out of memory");
    }
    _exit(1);
}

static void add_block(struct arena *arena, size_t needed)
{
    size_t size = needed > BLOCK_SIZE ? needed : BLOCK_SIZE;
    /* Callers format a message between a failed call and its report, so errno must survive. */
    int saved_errno = errno;
    struct arena_block *block = malloc(sizeof *block + size);
    if (!block)
        out_of_memory();
    *block = (struct arena_block){.older = arena->newest, .size = size};
    arena->newest = block;
    errno = saved_errno;
}

void *arena_alloc(struct arena *arena, size_t count, size_t size)
{
    size_t needed;
    if (__builtin_mul_overflow(count, size, &needed) || needed > PTRDIFF_MAX / 2)
        out_of_memory();

    size_t start = 0;
    if (arena->newest)
        start = (arena->newest->used + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    if (!arena->newest || start + needed > arena->newest->size) {
        add_block(arena, needed);
        start = 0;
    }
    arena->newest->used = start + needed;
    return memset(arena->newest->bytes + start, 0, needed);
}

char *arena_copy(struct arena *arena, const void *bytes, size_t length)
{
    char *copy = arena_alloc(arena, length + 1, 1);
    return length ? memcpy(copy, bytes, length) : copy;
}

char *arena_string(struct arena *arena, const char *string)
{
    return arena_copy(arena, string, strlen(string));
}

char *arena_vformat(struct arena *arena, const char *format, va_list arguments)
{
    char small[256];
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(small, sizeof small, format, arguments);
    if (length < 0)
        out_of_memory();
    char *text = arena_alloc(arena, (size_t)length + 1, 1);
    if ((size_t)length < sizeof small)
        memcpy(text, small, (size_t)length);
    else
        vsnprintf(text, (size_t)length + 1, format, again);
    va_end(again);
    return text;
}

char *arena_format(struct arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = arena_vformat(arena, format, arguments);
    va_end(arguments);
    return text;
}

void arena_free(struct arena *arena)
{
    while (arena->newest) {
        struct arena_block *block = arena->newest;
        arena->newest = block->older;
        free(block);
    }
}

void arena_wipe(struct arena *arena)
{
    for (struct arena_block *block = arena->newest; block; block = block->older)
        explicit_bzero(block->bytes, block->used);
    arena_free(arena);
}
