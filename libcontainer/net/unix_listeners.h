/* The Unix sockets of the caller's network namespace that anyone who finds their file can send to. */
#pragma once

#include "specs/base/error.h"
#include "specs/base/list.h"

struct unix_listener {
    const char *path;   /* absolute, as it was given to bind */
    const char *device; /* of the file system that has the socket's file, such as "8:1". NULL if unknown. */
};

struct unix_listeners LIST_OF(struct unix_listener);

/* Returns false if the kernel does not tell. */
must_check bool unix_listeners_read(struct arena *arena, struct unix_listeners *listeners);
