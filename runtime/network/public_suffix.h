/* The Public Suffix List: the domains, such as github.io, below which anyone can get a name. */
#pragma once

#include "specs/base/arena.h"
#include "specs/base/error.h"

/* Sets `suffix` to one that is `domain` or lies below it, or to NULL. It loads libpsl, so `create` never
 * calls it. */
must_check int public_suffix_within(struct arena *arena, const char *domain, const char **suffix,
                                    struct error *err);
