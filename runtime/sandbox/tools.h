/* The caller's own programs: finding them inside, and saying what to add when they are not there. */
#pragma once

#include "runtime/sandbox/request.h"

/* The directories of the caller's PATH that --ro and --rw show in their own place, and then `usual`. */
const char *tools_search_path(struct arena *arena, const struct sandbox_request *request, const char *usual);
/*
 * A sentence with the flags that would show the command, or NULL. One that `was_found` inside may still lack
 * its interpreter.
 */
const char *tools_advice(struct arena *arena, const struct sandbox_request *request, bool was_found);
