#include "cmd/cli/quantity.h"

#include <ctype.h>

#include "libcontainer/base/names.h"
#include "libcontainer/base/number.h"
#include "libcontainer/base/text.h"

#define DIGITS "0123456789"

static bool scale(struct arena *arena, const char *decimal, uint64_t unit, uint64_t *result)
{
    const char *point = strchrnul(decimal, '.');
    uint64_t whole, fraction = 0;
    if (!number_parse(arena_copy(arena, decimal, (size_t)(point - decimal)), UINT64_MAX, &whole) ||
        (*point && (!point[1] || point[1 + strspn(point + 1, DIGITS)])))
        return false;
    /* From the last digit to the first, so that nothing is lost to rounding on the way. */
    for (const char *digit = point + strlen(point) - 1; digit > point; digit--)
        fraction = (fraction + (uint64_t)(*digit - '0') * unit) / 10;
    return !__builtin_mul_overflow(whole, unit, result) && !__builtin_add_overflow(*result, fraction, result);
}

bool quantity_parse_bytes(const char *text, uint64_t *bytes)
{
    static const char prefixes[] = "kmgtp";
    auto_arena struct arena arena = {0};
    size_t length = strspn(text, DIGITS ".");
    char *suffix = arena_string(&arena, text + length);
    for (char *letter = suffix; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);

    const char *prefix = *suffix ? strchr(prefixes, *suffix) : NULL;
    const char *rest = prefix ? suffix + 1 : suffix;
    if (*rest && !text_is_one_of(rest, prefix ? "b ib" : "b"))
        return false;
    uint64_t unit = prefix ? UINT64_C(1024) << 10 * (prefix - prefixes) : 1;
    return scale(&arena, arena_copy(&arena, text, length), unit, bytes);
}

bool quantity_parse_duration(const char *text, uint64_t *nanoseconds)
{
    static const struct named_value units[] = {
        {"ns", 1}, {"us", 1000}, {"ms", 1000000}, {"s", 1000000000}, {"m", 60000000000}, {"h", 3600000000000},
        {0},
    };
    auto_arena struct arena arena = {0};
    *nanoseconds = 0;
    do {
        size_t length = strspn(text, DIGITS "."), letters = strcspn(text + length, DIGITS ".");
        const struct named_value *unit = names_find(units, arena_copy(&arena, text + length, letters));
        uint64_t part;
        if (!unit || !scale(&arena, arena_copy(&arena, text, length), unit->value, &part) ||
            __builtin_add_overflow(*nanoseconds, part, nanoseconds))
            return false;
        text += length + letters;
    } while (*text);
    return true;
}
