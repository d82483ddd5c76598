#include "runtime/proxy/broker/scrubber.h"

#include <ctype.h>
#include <sys/param.h>

struct scrubber scrubber_new(struct arena *arena)
{
    struct scrubber scrubber = {.held = text_new(arena)};
    for (int c = 1; c < 128; c++)
        scrubber.is_in_words[c] = isalnum(c) || strchr("-_.~+/=:", c);
    return scrubber;
}

void scrubber_add(struct scrubber *scrubber, const char *real, const char *shown)
{
    *list_add(scrubber->held.arena, &scrubber->swaps) = (struct swap){real, shown};
    sieve_add(&scrubber->sieve, scrubber->held.arena, real);
    scrubber->longest = MAX(scrubber->longest, strlen(real));
    for (; *real; real++)
        scrubber->is_in_words[(uint8_t)*real] = true;
}

static const struct swap *find_first(const struct scrubber *scrubber, const char *start, const char **place)
{
    const struct text *held = &scrubber->held;
    const struct swap *first = NULL;
    if (!sieve_may_match(&scrubber->sieve, start, (size_t)(held->bytes + held->length - start)))
        return NULL;
    list_each (swap, scrubber->swaps) {
        const char *found =
            memmem(start, (size_t)(held->bytes + held->length - start), swap->real, strlen(swap->real));
        if (found &&
            (!first || found < *place || (found == *place && strlen(swap->real) >= strlen(first->real)))) {
            first = swap;
            *place = found;
        }
    }
    return first;
}

/*
 * Where the last word starts, which could be the start of a secret that the next bytes complete. Any word
 * counts: holding back only true prefixes of a secret would let the workload confirm a guess, letter by
 * letter.
 */
static const char *find_last_word(const struct scrubber *scrubber)
{
    const char *start = scrubber->held.bytes, *word = start + scrubber->held.length;
    for (size_t kept = 1;
         word > start && kept < scrubber->longest && scrubber->is_in_words[(uint8_t)word[-1]]; kept++)
        word--;
    return word;
}

void scrubber_pass(struct scrubber *scrubber, const char *bytes, size_t length, bool is_end, struct text *out)
{
    struct text *held = &scrubber->held;
    text_add_bytes(held, bytes, length);
    const char *start = held->bytes, *end = is_end ? start + held->length : find_last_word(scrubber);
    const char *place = NULL;
    /* A value in the last word waits too. It may be a part of a longer one, whose rest would then show. */
    for (const struct swap *swap; (swap = find_first(scrubber, start, &place)) && place < end;) {
        size_t real = strlen(swap->real), shown = strlen(swap->shown);
        text_add_bytes(out, start, (size_t)(place - start));
        text_add_bytes(out, swap->shown, scrubber->keeps_length ? MIN(shown, real) : shown);
        for (; scrubber->keeps_length && shown < real; shown++)
            text_add(out, "*");
        start = place + real;
    }
    end = MAX(start, end);
    text_add_bytes(out, start, (size_t)(end - start));
    text_drop(held, (size_t)(end - held->bytes));
}
