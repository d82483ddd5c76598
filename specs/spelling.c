#include "specs/spelling.h"

#include <ctype.h>

#include "specs/base/text.h"

#define LONGEST_WORD 64

static size_t edit_distance(const char *a, const char *b)
{
    size_t a_length = strnlen(a, LONGEST_WORD), b_length = strnlen(b, LONGEST_WORD);
    size_t row[LONGEST_WORD + 1];
    for (size_t j = 0; j <= b_length; j++)
        row[j] = j;
    for (size_t i = 0; i < a_length; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 0; j < b_length; j++) {
            size_t replaced = diagonal + (tolower((unsigned char)a[i]) != tolower((unsigned char)b[j]));
            size_t skipped = 1 + (row[j] < row[j + 1] ? row[j] : row[j + 1]);
            diagonal = row[j + 1];
            row[j + 1] = replaced < skipped ? replaced : skipped;
        }
    }
    return row[b_length];
}

const char *spelling_nearest(const char *word, const struct strings *candidates)
{
    const char *nearest = NULL;
    size_t shortest = SIZE_MAX;
    list_each (candidate, *candidates) {
        size_t distance = edit_distance(word, *candidate);
        if (distance < shortest) {
            shortest = distance;
            nearest = *candidate;
        }
    }
    return nearest;
}

const char *spelling_likely(const char *word, const struct strings *candidates)
{
    const char *nearest = spelling_nearest(word, candidates);
    if (!nearest || edit_distance(word, nearest) <= (strlen(word) + 2) / 3)
        return nearest;
    list_each (candidate, *candidates)
        if (*word && text_after(*candidate, word))
            return *candidate;
    return NULL;
}
