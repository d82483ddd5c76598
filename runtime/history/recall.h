/* Finding a container by way of the audit log: by the start of its id, in any state root, or deleted. */
#pragma once

#include "runtime/audit/reader.h"
#include "runtime/state/runtime.h"

/* The log that a container of our own root was given, or else the policy's. NULL on failure. */
const char *recall_log_path(const struct runtime *runtime, const char *id, struct error *err);
must_check int recall_history(const struct runtime *runtime, const char *prefix, struct history *history,
                              struct error *err);
/* What `explain --json ID` prints. */
must_check int recall_explanation(const struct runtime *runtime, const char *prefix,
                                  struct json **explanation, struct error *err);
