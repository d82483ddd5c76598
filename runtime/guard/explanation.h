/* A verdict as the document that `explain --json` prints. A container keeps its own, to be asked later. */
#pragma once

#include "runtime/lifecycle/container.h"
#include "runtime/policy/verdict.h"

/* All but "config". */
struct json *explanation_of_verdict(const struct verdict *verdict);
must_check int explanation_save(const struct container *container, const struct verdict *verdict,
                                struct error *err);
/* With "config". */
must_check int explanation_load(const struct container *container, struct json **explanation,
                                struct error *err);
