/* Where two JSON trees differ, and by how much. Pure. */
#pragma once

#include "specs/json.h"

struct difference {
    size_t size; /* roughly in bytes; 0 if there is none */
    /* Of the first: where it is, and an excerpt from each side. */
    const char *place, *recorded, *sent;
};

/* The members of each object must be sorted by name. */
struct difference difference_find(struct arena *arena, const struct json *recorded, const struct json *sent);
