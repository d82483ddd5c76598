#include "libcontainer/rootfs/sources.h"

#include "specs/base/fd.h"
#include "specs/base/file.h"

static int open_source(const char *path, struct stat *status, struct error *err)
{
    auto_close int fd = open(path, O_PATH | O_CLOEXEC);
    if (fd < 0 || fstat(fd, status) < 0)
        return error_errno(err, "open %s", path);
    return fd_take(&fd);
}

const struct source *sources_open(struct arena *arena, struct sources *sources, const char *path,
                                  struct error *err)
{
    list_each (known, *sources)
        if (text_is((*known)->path, path))
            return *known;
    struct source *source = arena_new(arena, struct source);
    source->path = path;
    source->fd = open_source(path, &source->status, err);
    return source->fd < 0 ? NULL : (*list_add(arena, sources) = source);
}

void sources_close(struct sources *sources)
{
    list_each (source, *sources)
        fd_close(&(*source)->fd);
}

int source_reopen(const struct source *source, struct error *err)
{
    struct stat status;
    auto_close int fd = open_source(source->path, &status, err);
    if (fd >= 0 && !file_is_same(&status, &source->status))
        return error_set(err, "%s was replaced while the container was being made; try again", source->path);
    return fd_take(&fd);
}
