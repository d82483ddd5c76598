/* Tables that map the spec's names to the kernel's numbers. A NULL name ends a table. */
#pragma once

#include "specs/base/error.h"
#include "specs/base/list.h"

struct named_value {
    const char *name;
    uint64_t value;
};

const struct named_value *names_find(const struct named_value *table, const char *name);
/* As names_find, but an unknown name is an error that starts with `what` and lists the known ones. */
must_check int names_lookup(const struct named_value *table, const char *name, const char *what,
                            uint64_t *value, struct error *err);
/* Looks up each of `names` in the same way, and adds its bits to `flags`. */
must_check int names_add_flags(const struct named_value *table, const struct strings *names, const char *what,
                               uint64_t *flags, struct error *err);
