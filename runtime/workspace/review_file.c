/* Files of the workspace and the layer, reached by descriptor and through no link. */
#include <linux/openat2.h>
#include <unistd.h>

#include "runtime/workspace/review_parts.h"

int review_open_below(int top, const char *path, int flags)
{
    return fd_open(top, *path ? path : ".", flags | O_NOFOLLOW | (flags & O_PATH ? 0 : O_NONBLOCK | O_NOCTTY),
                   RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV);
}

const char *review_read_link(struct arena *arena, int top, const char *path)
{
    auto_close int link = review_open_below(top, path, O_PATH);
    return link < 0 ? NULL : fd_read_link(arena, link, "");
}

mode_t review_safe_mode(mode_t mode)
{
    return (mode & 0777) | (S_ISDIR(mode) ? S_IRWXU : 0);
}

static uint64_t nanoseconds(struct statx_timestamp time)
{
    return (uint64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

int file_state_read(int directory, const char *name, struct file_state *state)
{
    struct statx status;
    *state = (struct file_state){0};
    if (statx(directory, name, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_EMPTY_PATH, STATX_BASIC_STATS,
              &status) < 0)
        return errno == ENOENT ? 0 : -1;
    *state = (struct file_state){status.stx_mode,
                                 status.stx_uid,
                                 status.stx_gid,
                                 status.stx_nlink,
                                 status.stx_ino,
                                 status.stx_size,
                                 nanoseconds(status.stx_mtime),
                                 nanoseconds(status.stx_ctime)};
    errno = EXDEV;
    return *name && status.stx_attributes & STATX_ATTR_MOUNT_ROOT ? -1 : 0;
}

bool file_state_is_same(const struct file_state *a, const struct file_state *b)
{
    return a->mode == b->mode && a->inode == b->inode && a->size == b->size && a->modified == b->modified;
}

bool file_state_is_whiteout(int directory, const char *name, const struct file_state *state)
{
    struct stat status;
    return S_ISCHR(state->mode) && fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           status.st_rdev == 0;
}

bool review_read(struct arena *arena, int top, const char *path, size_t limit, struct text *content)
{
    struct stat status;
    auto_close int file = review_open_below(top, path, O_RDONLY);
    if (file < 0 || fstat(file, &status) < 0 || !S_ISREG(status.st_mode) || (size_t)status.st_size > limit)
        return false;
    /* One byte more than it has, to notice a file that is growing. */
    size_t size = (size_t)status.st_size;
    char *bytes = arena_alloc(arena, size + 1, 1);
    if (read(file, bytes, size + 1) != status.st_size)
        return false;
    *content = (struct text){arena, bytes, size, size + 1};
    return true;
}

int review_list(struct arena *arena, int directory, struct strings *names)
{
    auto_closedir DIR *listing = fd_list(directory, ".");
    if (!listing)
        return -1;
    errno = 0;
    for (struct dirent *entry; (entry = fd_list_next(listing));)
        strings_add(arena, names, arena_string(arena, entry->d_name));
    return errno ? -1 : 0;
}

const char *review_join(struct arena *arena, const char *directory, const char *name)
{
    char *path = arena_alloc(arena, strlen(directory) + strlen(name) + 2, 1);
    stpcpy(*directory ? stpcpy(stpcpy(path, directory), "/") : path, name);
    return path;
}

bool review_same_text(const struct text *a, const struct text *b)
{
    return a->length == b->length && (!a->length || memcmp(a->bytes, b->bytes, a->length) == 0);
}
