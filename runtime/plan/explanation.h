/* A plan as the document that `explain --json` prints. Each container keeps its own, for `explain ID`. */
#pragma once

#include "runtime/plan/plan.h"
#include "runtime/state/container.h"

/* All but "config". */
struct json *explanation_of_plan(const struct plan *plan);
must_check int explanation_save(const struct container *container, const struct plan *plan,
                                struct error *err);
/* With "config". */
must_check int explanation_load(const struct container *container, struct json **explanation,
                                struct error *err);
