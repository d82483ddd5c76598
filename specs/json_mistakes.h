/* Advice for the commonest mistakes in typed JSON, because yajl's own messages do not say what to change. */
#pragma once

#include "specs/json.h"

/* The document begins at `start`, and the parser gave up just before `offset`. NULL for any other mistake. */
const char *json_name_mistake(const struct text *source, size_t start, size_t offset,
                              enum json_syntax syntax);
