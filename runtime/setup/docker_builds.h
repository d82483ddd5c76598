/* Docker's BuildKit ignores "default-runtime": it runs its steps with runc, unless a variable names another.
 */
#pragma once

#include "runtime/setup/doctor.h"

/* A warning if agentrt is Docker's default runtime, and the running daemon's builds would not go through it.
 */
struct finding docker_builds_examine(const struct runtime *runtime);
