/*
 * Tells in one quick pass that bytes hold none of several values, which spares the scrubber a search for
 * each.
 *
 * It knows the last few 8-byte pieces of each value, one for each offset. Wherever a value lies, one of those
 * starts at a multiple of their number, so only such places are looked at.
 */
#pragma once

#include "specs/base/list.h"

/* Zeroed, it has no values. */
struct sieve {
    struct LIST_OF(uint64_t) pieces;
    uint64_t *hashes; /* one bit for each hash that a piece has */
    uint64_t key;     /* of the hash */
    size_t stride;    /* the fewest pieces that a value has */
};

void sieve_add(struct sieve *sieve, struct arena *arena, const char *value);
/* Never false if they hold a value. It may be true if they hold only a part of one. */
bool sieve_may_match(const struct sieve *sieve, const char *bytes, size_t length);
