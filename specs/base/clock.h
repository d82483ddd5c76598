#pragma once

#include "specs/base/arena.h"

/* Nanoseconds since boot, time spent in suspend included. */
uint64_t clock_now(void);
/* The same in milliseconds. */
uint64_t clock_milliseconds(void);
/* How long poll is to wait for such a time to come. 0 is never, for which it gives -1. */
int clock_wait_until(uint64_t time);
/* The time of day as RFC 3339 in UTC, with nanoseconds. */
const char *clock_timestamp(struct arena *arena);
