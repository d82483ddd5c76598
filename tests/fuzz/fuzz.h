/* Each file here is a libFuzzer target, with its seeds in seeds/NAME. See docs/testing.md. */
#pragma once

#include <stdint.h>
#include <stdlib.h>

#include "specs/shape.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

#define require(condition) ((condition) ? (void)0 : abort())

static inline struct text fuzz_text(struct arena *arena, const uint8_t *bytes, size_t length)
{
    struct text text = text_new(arena);
    text_add_bytes(&text, bytes, length);
    return text;
}

/* False if it is refused. What is accepted must read the same once it has been saved. */
static inline bool fuzz_parse(const struct shape *shape, const struct text *source, void *value)
{
    struct arena *arena = source->arena;
    void *again = arena_alloc(arena, 1, shape->size);
    struct error err;
    if (shape_parse(arena, shape, source, DIALECT_OCI, value, &err) < 0)
        return false;
    struct text saved = json_format(arena, shape_encode(arena, shape, value), JSON_ONE_LINE);
    require(shape_parse(arena, shape, &saved, DIALECT_OCI, again, &err) == 0);
    require(text_is(saved.bytes, json_format(arena, shape_encode(arena, shape, again), JSON_ONE_LINE).bytes));
    return true;
}
