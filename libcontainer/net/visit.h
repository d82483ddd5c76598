/* A socket stays in the network namespace where it was opened, so a short visit is enough to work there. */
#pragma once

#include "specs/base/error.h"

/*
 * Enters the namespace with no way back. An ordinary user must also enter the user namespace that owns it,
 * and has every capability there.
 */
must_check int net_enter(int namespace, struct error *err);

/*
 * Runs `work` in the namespace, which must not be the caller's own. It shares the caller's memory and
 * descriptors, but may be another process.
 */
must_check int net_visit(int namespace, int (*work)(void *context, struct error *err), void *context,
                         struct error *err);
