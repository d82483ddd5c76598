/* A request's target, as a server would understand it. Pure. */
#pragma once

#include "specs/base/list.h"

/*
 * With needless escapes, dot segments and repeated slashes gone from its path, and its query as it was. NULL
 * if servers could still differ on where it leads.
 */
const char *target_normalise(struct arena *arena, const char *target);
/* Whether a normalised target is `path`, or below it. */
bool target_is_within(const char *target, const char *path);
/* The parameters of its query, decoded, each as "NAME=VALUE". */
struct strings target_parameters(struct arena *arena, const char *target);
