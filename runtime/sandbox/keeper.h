/*
 * A process that is killed cannot clean up. So the one that the caller started only waits and passes signals
 * on, while its child, the keeper, has the container. The keeper is in a session of its own, and ends the
 * container when the first process or its caller is gone.
 */
#pragma once

#include <stdint.h>

#include "specs/base/error.h"

/* Returns in the keeper only. `signals` is as from foreground_begin. */
must_check int keeper_begin(int *signals, struct error *err);
/* The pidfd of the process to kill when abandoned, which may have happened already. */
void keeper_watch(int pidfd);
/* Once that process has ended: when it did, by clock_now. */
uint64_t keeper_time_of_end(void);
