/*
 * The one number parser. It takes decimal digits and nothing else: no space, no plus, no suffix,
 * no overflow. A failure is never mistaken for 0, which as a uid would mean root (CVE-2016-3697).
 */
#pragma once

#include "specs/base/compiler.h"

must_check bool number_parse(const char *text, uint64_t max, uint64_t *value);
must_check bool number_parse_signed(const char *text, int64_t min, int64_t max, int64_t *value);

/* A set such as "0-3,7", as a bit mask of `words` unsigned longs. */
must_check bool number_parse_set(const char *text, unsigned long *mask, size_t words);
