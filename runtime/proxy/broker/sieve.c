#include "runtime/proxy/broker/sieve.h"

#include <openssl/rand.h>
#include <string.h>
#include <sys/param.h>

#define PIECE_BYTES sizeof(uint64_t)
/*
 * A piece that matches takes longer, which a workload could time. Hence the pieces are few and from a value's
 * end, away from a public prefix that it could extend letter by letter, and their hash has a random key.
 */
#define MAX_PIECES 16
#define HASH_BITS 15

static uint64_t piece_at(const char *bytes)
{
    uint64_t piece;
    memcpy(&piece, bytes, sizeof piece);
    return piece;
}

static size_t hash_of(const struct sieve *sieve, uint64_t piece)
{
    return (size_t)(piece * sieve->key >> (64 - HASH_BITS));
}

void sieve_add(struct sieve *sieve, struct arena *arena, const char *value)
{
    if (!sieve->hashes) {
        sieve->hashes = arena_alloc(arena, (1U << HASH_BITS) / 64, sizeof *sieve->hashes);
        /* With a stride of 0 the sieve rules nothing out. */
        sieve->stride = RAND_bytes((unsigned char *)&sieve->key, sizeof sieve->key) == 1 ? MAX_PIECES : 0;
        sieve->key |= 1;
    }
    size_t length = strlen(value);
    sieve->stride = length < PIECE_BYTES ? 0 : MIN(sieve->stride, length - PIECE_BYTES + 1);
    for (size_t i = 0; i < sieve->stride; i++) {
        uint64_t piece = piece_at(value + length - PIECE_BYTES - i);
        size_t hash = hash_of(sieve, piece);
        sieve->hashes[hash / 64] |= UINT64_C(1) << hash % 64;
        *list_add(arena, &sieve->pieces) = piece;
    }
}

static bool knows(const struct sieve *sieve, uint64_t piece)
{
    list_each (known, sieve->pieces)
        if (*known == piece)
            return true;
    return false;
}

bool sieve_may_match(const struct sieve *sieve, const char *bytes, size_t length)
{
    if (!sieve->stride)
        return sieve->hashes != NULL;
    for (size_t at = 0; at + PIECE_BYTES <= length; at += sieve->stride) {
        uint64_t piece = piece_at(bytes + at);
        size_t hash = hash_of(sieve, piece);
        if (sieve->hashes[hash / 64] >> hash % 64 & 1 && knows(sieve, piece))
            return true;
    }
    return false;
}
