/* Takes real values out of a stream that may be split anywhere. Pure. */
#pragma once

#include "runtime/proxy/broker/sieve.h"
#include "specs/base/list.h"
#include "specs/base/text.h"

struct swap {
    const char *real, *shown;
};

struct scrubber {
    struct LIST_OF(struct swap) swaps;
    struct sieve sieve;
    struct text held;
    size_t longest;
    bool is_in_words[256];
    bool keeps_length; /* by cutting or padding what is shown */
};

struct scrubber scrubber_new(struct arena *arena);
/* Neither is copied. Of two with the same real value, the later counts. */
void scrubber_add(struct scrubber *scrubber, const char *real, const char *shown);
/* Appends to `out` what can be shown by now, which with `is_end` is everything. */
void scrubber_pass(struct scrubber *scrubber, const char *bytes, size_t length, bool is_end,
                   struct text *out);
