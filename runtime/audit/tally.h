/*
 * For events that a workload can repeat at will. The first of a kind is logged at once, and its repeats
 * are counted and logged at growing intervals, so that the `count` fields add up to the true number.
 *
 * Events are of a kind when all their fields agree. Once there are many kinds only the first field and
 * "rule" are kept, and in the end none: put the one that matters most first.
 */
#pragma once

#include "runtime/audit/writer.h"

/* Zeroed but for `audit`, it is empty. */
struct tally {
    const struct audit *audit;
    struct arena arena;
    struct LIST_OF(struct tally_kind) kinds;
    uint64_t began, due; /* by clock_now; `due` is 0 while nothing is held back */
};

/* `event` must outlive the tally. `fields` is an object without "count". */
void tally_add(struct tally *tally, const char *event, const struct json *fields);
void tally_add_many(struct tally *tally, const char *event, const struct json *fields, uint64_t times);
/* Logs the counts if they are due. Returns the milliseconds until they next are, or -1, as poll takes. */
int tally_tick(struct tally *tally);
/* Logs them now, and empties the tally. */
void tally_flush(struct tally *tally);
