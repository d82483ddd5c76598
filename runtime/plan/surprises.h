/* What works under runc and would fail here without a word. These rules see to it that something is said. */
#pragma once

#include "runtime/plan/plan.h"

/*
 * In the state directory, if the engine copies files into a running container's root: the directories in
 * which the container would not see them, as a JSON array. Its mtime is when they were last searched.
 */
#define COVERED_FILE "covered.json"

/* Once the mounts are complete. */
void foresee_lost_files(struct plan *plan, const struct facts *facts);
/* Once the process is hardened. */
void foresee_failing_sudo(struct plan *plan);
/* Sentences on what fails under a profile that no log can show, since no denied call marks it. */
void add_unlogged_failures(struct arena *arena, const struct profile *profile, struct strings *sentences);
