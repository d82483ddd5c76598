/*
 * Paths as text. Nothing here looks at the file system, so a symlink can make a path lead somewhere other
 * than these functions say.
 */
#pragma once

#include "specs/base/arena.h"

/* An absolute path with no ".", ".." or repeated slash. A relative path is taken from "/". */
char *path_clean(struct arena *arena, const char *path);
/* `path` if it is absolute, else `path` below `base`. */
const char *path_from(struct arena *arena, const char *base, const char *path);

/* For clean paths: the rest of `path` below `folder` ("" for the directory itself), or NULL. */
const char *path_below(const char *path, const char *folder);
const char *path_last(const char *path);
/* All but the last component: "/" for "/a", "." for "a". */
char *path_parent(struct arena *arena, const char *path);
