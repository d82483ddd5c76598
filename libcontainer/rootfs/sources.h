/*
 * The host's files that a container is built from: its root and the sources of its binds. Each path
 * is opened once. Policy judges that descriptor and the same one is mounted, so the two cannot differ.
 */
#pragma once

#include <sys/stat.h>

#include "specs/base/error.h"
#include "specs/base/list.h"

struct source {
    const char *path;
    int fd; /* O_PATH */
    struct stat status;
};

struct sources LIST_OF(struct source *);

/* NULL on failure. */
const struct source *sources_open(struct arena *arena, struct sources *sources, const char *path,
                                  struct error *err);
void sources_close(struct sources *sources);

/*
 * A mount namespace can bind only its own mounts, so a descriptor from before it was made will not do. This
 * opens the path again, and fails unless it is the same file.
 */
must_check int source_reopen(const struct source *source, struct error *err);
