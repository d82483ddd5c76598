/* `audit --verify`: whether the log is as it was written. docs/reference/audit.md says what that proves. */
#pragma once

#include "runtime/state/container.h"

#define MAX_LOG_PROBLEMS 1000

struct log_problem {
    const char *id;
    const char *kind; /* changed, removed, reordered, inserted or rewritten */
    const char *message;
};

struct verification {
    uint64_t lines, damaged_lines, lost_lines; /* the last are those that the file never took */
    uint64_t chained, unchained;               /* runs of containers */
    uint64_t running, rotated;                 /* of those: with no end yet; with their start rotated away */
    uint64_t compared;                         /* last links of the outside copy */
    const char *last_link;                     /* of the last chain, if one id was asked for */
    uint64_t problem_count;
    struct LIST_OF(struct log_problem) problems; /* the first MAX_LOG_PROBLEMS */
};

extern const struct shape verification_shape;

/* `id` is NULL for every container. `outside` is NULL, or a file with what `syslog` or `socket` was sent. */
must_check int verification_make(const struct runtime *runtime, const char *path, const char *id,
                                 const char *outside, struct verification *result, struct error *err);
