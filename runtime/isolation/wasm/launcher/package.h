/*
 * What wasmer is given to run. Handed a path, it would also take native code, a package with dependencies or
 * a URL, and its --env trims values and refuses empty ones. So it gets a package of our own making: a copy of
 * the module, checked, and a manifest with the environment.
 */
#pragma once

#include "specs/base/error.h"
#include "specs/oci_process.h"

/* Finds the process's module in `root`. The error's code is ENOENT if there is none. */
must_check int package_make(struct arena *arena, int root, const struct oci_process *process,
                            const char **folder, struct error *err);
