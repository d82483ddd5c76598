/* A container's denials by kind, with their counts: what `explain`, `policy suggest` and `sandbox` show. */
#pragma once

#include "specs/base/list.h"
#include "specs/json.h"

#define MAX_DENIAL_KINDS 2000

/* Zeroed, it is empty. */
struct denials {
    struct arena arena;
    struct LIST_OF(struct denial_kind) kinds;
    uint64_t omitted; /* denials of the kinds that found no room */
};

/* Takes a line of the audit log. One that is no denial is skipped. */
void denials_add(struct denials *denials, const struct json *line);
/* An object: "denials" has an event for each kind, whose "count" is the sum, and "omitted" is a number. */
struct json *denials_describe(struct arena *arena, const struct denials *denials);
/* The same as text. Fails with errno. */
must_check int denials_write(const struct denials *denials, int fd);
