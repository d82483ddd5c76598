/*
 * Whole files and directories on the host. `folder` is a directory's descriptor or AT_FDCWD. These functions
 * follow symlinks, so never use them on a path that a container controls: rootfs/resolve.h is for those.
 */
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include "specs/base/error.h"
#include "specs/base/list.h"
#include "specs/base/text.h"

/* Reads to the end. More than `limit` bytes is an error. */
must_check int file_read_fd(struct arena *arena, int fd, size_t limit, struct text *content,
                            struct error *err);
must_check int file_read(struct arena *arena, int folder, const char *path, size_t limit,
                         struct text *content, struct error *err);
/*
 * Call this before reading a file that must not be a FIFO, at which the reader would wait for ever. A missing
 * file is no error here.
 */
must_check int file_refuse_pipe(int folder, const char *path, struct error *err);
/* For a file that may well be missing, as in /proc and /sys: its content, or NULL if it cannot be read. */
char *file_read_or_null(struct arena *arena, const char *path, size_t limit);

/* As realpath, with the result in the arena. Fails with NULL and errno. */
const char *file_real_path(struct arena *arena, const char *path);
/*
 * Where a path leads, as far as it exists. The rest is taken as written, as is all that follows the last
 * symlink that the kernel would follow. `links` gets the resolved place of each symlink on the way, since
 * whoever can replace one of those chooses the file.
 */
const char *file_resolve(struct arena *arena, const char *path, struct strings *links);
#define FILE_MAX_LINKS 40

/* One write to a file that exists, as the kernel's control files need. */
must_check int file_write(int folder, const char *path, const char *value, struct error *err);
/* A new file that every user can read, whatever the caller's umask. */
must_check int file_create_public(int folder, const char *path, const void *bytes, size_t length,
                                  struct error *err);
/* Readers see the old content or the new, never a part. */
must_check int file_replace(int folder, const char *path, const void *bytes, size_t length, mode_t mode,
                            struct error *err);

/* Whether it is the name of what file_replace leaves if it is killed. */
bool file_is_draft(const char *name);

/* Makes the directory and its parents where they are missing, and opens it for reading. */
must_check int folder_ensure(const char *path, mode_t mode, struct error *err);
/* Removes a tree of any depth and modes, without following symlinks or entering mounts. A missing one is no
 * error. */
must_check int folder_remove(int parent, const char *name, struct error *err);

static inline uint64_t file_nanoseconds(struct timespec time)
{
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

/* No user can set it, and it changes with a file's content, name, mode and owner. */
static inline uint64_t file_change_time(const struct stat *status)
{
    return file_nanoseconds(status->st_ctim);
}

static inline bool file_is_same(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}
