/* What is valid in a profile's network rules, but probably not what was meant. For `policy check` and
 * `explain`. */
#pragma once

#include "specs/policy.h"

/* Adds the warnings that are not in the list yet. Host groups must be spelt out. */
void network_warnings(struct arena *arena, const struct profile *profile, struct strings *warnings);
/* The same as notes of an explanation. */
void network_warnings_note(struct arena *arena, const struct profile *profile, struct json *notes);
