/*
 * Memory for configuration and plans: allocated piece by piece, freed all at once.
 *
 * Allocation never returns failure. The sizes of our inputs are bounded, so running out means that the host
 * is out of memory, and the process then exits with one message. `delete` can still clean up from the state
 * record.
 */
#pragma once

#include <stdarg.h>

#include "specs/base/compiler.h"

struct arena {
    struct arena_block *newest; /* a zeroed arena is an empty one */
};

#define auto_arena __attribute__((cleanup(arena_free)))

/* Zeroed, and aligned for any type. */
void *arena_alloc(struct arena *arena, size_t count, size_t size) __attribute__((returns_nonnull));
#define arena_new(arena, type) ((type *)arena_alloc(arena, 1, sizeof(type)))

/* Copies `length` bytes and adds a NUL. */
char *arena_copy(struct arena *arena, const void *bytes, size_t length) __attribute__((returns_nonnull));
char *arena_string(struct arena *arena, const char *string) __attribute__((returns_nonnull));
char *arena_format(struct arena *arena, const char *format, ...) printf_like(2, 3)
    __attribute__((returns_nonnull));
char *arena_vformat(struct arena *arena, const char *format, va_list arguments) printf_like(2, 0)
    __attribute__((returns_nonnull));

void arena_free(struct arena *arena);
/* The same for an arena that has held a secret. */
void arena_wipe(struct arena *arena);
/* Ends the process in the same way, for a library's allocation that has failed. */
_Noreturn void out_of_memory(void);
