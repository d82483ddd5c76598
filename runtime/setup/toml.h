/*
 * The little TOML that registering needs: a marked block of ours in a file, and a look at plain
 * settings. Whether a file is valid is for its engine to say.
 */
#pragma once

#include "specs/base/error.h"
#include "specs/base/text.h"

/* Adds all of `source` but our block to `rest`. */
must_check int toml_remove_block(const char *source, struct text *rest, struct error *err);
void toml_add_block(struct text *file, const char *content);

const char *toml_quote(struct arena *arena, const char *string);

/*
 * The value of the first one-line setting whose full dotted name matches an fnmatch pattern, or NULL.
 * Names and values come without quotes and spaces. Inline tables are not looked into.
 */
const char *toml_find(struct arena *arena, const char *source, const char *pattern);
