/* Where messages go. containerd reads only the log file and Podman only stderr, so errors go to both. */
#pragma once

#include "specs/base/error.h"

/* `path` and `format` may be NULL. */
must_check int logging_open(const char *program, const char *path, const char *format, bool debug,
                            struct error *err);
