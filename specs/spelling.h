#pragma once

#include "specs/base/list.h"

/* The candidate that the fewest edits lead to, ignoring letter case. NULL if there is none. */
const char *spelling_nearest(const char *word, const struct strings *candidates);
/* The same, but NULL unless the word looks like a slip for that candidate, or like its start. */
const char *spelling_likely(const char *word, const struct strings *candidates);
