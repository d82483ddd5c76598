/* `--here`: the directory that the caller works in becomes the workspace, at its own path. */
#pragma once

#include "runtime/sandbox/request.h"

/* Fills in the request's `workspace` and `here`. */
must_check int sandbox_find_here(struct arena *arena, struct sandbox_request *request, struct error *err);
/* The caller's home directory, with no symlink in its path. NULL if there is none. */
const char *sandbox_real_home(struct arena *arena);
