#pragma once

#include "specs/base/arena.h"

/* Nanoseconds since boot, time spent in suspend included. */
uint64_t clock_now(void);
/* The same in milliseconds. */
uint64_t clock_milliseconds(void);
/* The time of day as RFC 3339 in UTC, with nanoseconds. */
const char *clock_timestamp(struct arena *arena);
