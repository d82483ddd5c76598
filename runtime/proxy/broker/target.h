/* A request's target, as a server would understand it. Pure. */
#pragma once

#include "specs/base/list.h"

/*
 * With needless escapes, dot segments and repeated slashes gone from its path, and its query as it was. NULL
 * if servers could still differ on where it leads.
 */
const char *target_normalise(struct arena *arena, const char *target);
/* Whether a normalised target is one of `paths`, or below one, however either is escaped. */
bool target_is_within(const char *target, const struct strings *paths);
/* The parameters of a query or of a part of one, decoded, each as "NAME=VALUE". Both "&" and ";" end one. */
struct strings target_parameters(struct arena *arena, const char *query);

const char *target_unescape(struct arena *arena, const char *text);
/* Escapes all but the unreserved characters and those in `kept`. */
const char *target_escape(struct arena *arena, const char *text, const char *kept, bool in_lower_case);
/* For comparing: decodes all escapes but those of `delimiters`, "%" and NUL, which it writes in capitals. */
const char *target_respell(struct arena *arena, const char *text, const char *delimiters);
