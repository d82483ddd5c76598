/*
 * `docker cp` writes to the engine's own view of the root. Beneath a scratch directory or a disposable root
 * the container does not see that, and Docker reports success.
 */
#pragma once

#include "runtime/state/container.h"

/* Logs `file.hidden` for what was copied since the last search. Its effort is bounded, and it cannot fail. */
void hidden_files_report(const struct container *container);
