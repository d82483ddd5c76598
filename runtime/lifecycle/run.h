#pragma once

#include "runtime/lifecycle/create.h"

/* Creates and starts. Unless detached, it then waits, deletes unless `keep`, and returns the exit code. */
must_check int lifecycle_run(struct creation *creation, bool keep, struct error *err);
