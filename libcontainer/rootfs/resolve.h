/*
 * Every path inside a container's root is resolved here, and comes back as a descriptor. The kernel keeps
 * symlinks and ".." inside `root`, whatever the image holds and whoever renames things meanwhile.
 */
#pragma once

#include <sys/stat.h>

#include "specs/base/error.h"
#include "specs/base/list.h"
#include "specs/base/text.h"

/* An O_PATH descriptor, so that a FIFO or device there is not opened. Fails with -1 and errno. */
must_check int root_open(int root, const char *path, int extra_flags);
/* The same, but any symlink on the way is an error. */
must_check int root_open_real(int root, const char *path);
/* Turns the errno of a failed root_open into an error, and returns -1. `action` is a verb such as "open". */
must_check int root_explain(int root, const char *path, const char *action, struct error *err);
/* As root_open, first making what is missing: a directory (S_IFDIR) or an empty file (S_IFREG). */
must_check int root_create(int root, const char *path, mode_t type, struct error *err);
/*
 * The same, but it fails with the code EXDEV rather than make or return anything at or below the directories
 * in `avoided`, which are named as fd_path names them.
 */
must_check int root_create_outside(int root, const char *path, mode_t type, const struct strings *avoided,
                                   struct error *err);

/* Makes a symlink, and the directories above it, unless the way there has a symlink. Fails with -1 and errno.
 */
must_check int root_link(int root, const char *path, const char *target);

/* Reads a regular file. Anything else there is an error. Needs the host's /proc. */
must_check int root_read(struct arena *arena, int root, const char *path, size_t limit, struct text *content,
                         struct error *err);
