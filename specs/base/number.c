#include "specs/base/number.h"

#include <limits.h>
#include <string.h>

/* Returns the first byte after the digits, or NULL. */
static const char *read_digits(const char *text, uint64_t max, uint64_t *value)
{
    const char *start = text;
    uint64_t total = 0;
    for (; *text >= '0' && *text <= '9'; text++)
        if (__builtin_mul_overflow(total, 10U, &total) ||
            __builtin_add_overflow(total, (unsigned)(*text - '0'), &total))
            return NULL;
    if (text == start || total > max)
        return NULL;
    *value = total;
    return text;
}

bool number_parse(const char *text, uint64_t max, uint64_t *value)
{
    uint64_t parsed;
    const char *end = read_digits(text, max, &parsed);
    if (!end || *end)
        return false;
    *value = parsed;
    return true;
}

bool number_parse_signed(const char *text, int64_t min, int64_t max, int64_t *value)
{
    bool negative = *text == '-';
    uint64_t magnitude;
    if (!number_parse(text + negative, (uint64_t)INT64_MAX + negative, &magnitude))
        return false;
    int64_t parsed = (int64_t)(negative ? 0 - magnitude : magnitude);
    if (parsed < min || parsed > max)
        return false;
    *value = parsed;
    return true;
}

bool number_parse_set(const char *text, unsigned long *mask, size_t words)
{
    const size_t word_bits = sizeof *mask * CHAR_BIT;
    memset(mask, 0, words * sizeof *mask);
    do {
        uint64_t first, last;
        text = read_digits(text + strspn(text, " "), words * word_bits - 1, &first);
        if (!text)
            return false;
        last = first;
        if (*text == '-')
            text = read_digits(text + 1, words * word_bits - 1, &last);
        if (!text || last < first || (*text && *text != ','))
            return false;
        for (uint64_t bit = first; bit <= last; bit++)
            mask[bit / word_bits] |= 1UL << (bit % word_bits);
    } while (*text++);
    return true;
}
