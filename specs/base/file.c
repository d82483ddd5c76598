#include "specs/base/file.h"

#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

#include "specs/base/fd.h"
#include "specs/base/path.h"

#define DEEPEST_REMOVAL 32

int file_read_fd(struct arena *arena, int fd, size_t limit, struct text *content, struct error *err)
{
    *content = text_new(arena);
    for (;;) {
        char chunk[16384];
        ssize_t length = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof chunk));
        if (length < 0)
            return error_errno(err, "read");
        if (length == 0)
            return 0;
        if ((size_t)length > limit - content->length)
            return error_set(err, "larger than the limit of %zu bytes", limit);
        text_add_bytes(content, chunk, (size_t)length);
    }
}

int file_read(struct arena *arena, int folder, const char *path, size_t limit, struct text *content,
              struct error *err)
{
    auto_close int fd = openat(folder, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return error_errno(err, "open %s", path);
    if (file_read_fd(arena, fd, limit, content, err) < 0)
        return error_context(err, "%s", path);
    return 0;
}

int file_refuse_pipe(int folder, const char *path, struct error *err)
{
    struct stat status;
    if (fstatat(folder, path, &status, 0) == 0 && S_ISFIFO(status.st_mode))
        return error_set(err, "%s is a pipe, which could be waited on for ever; write a file", path);
    return 0;
}

char *file_read_or_null(struct arena *arena, const char *path, size_t limit)
{
    struct text content;
    return file_read(arena, AT_FDCWD, path, limit, &content, UNREAD_ERROR) < 0 ? NULL : content.bytes;
}

const char *file_real_path(struct arena *arena, const char *path)
{
    char resolved[PATH_MAX];
    return realpath(path, resolved) ? arena_string(arena, resolved) : NULL;
}

const char *file_resolve(struct arena *arena, const char *path, struct strings *links)
{
    /* Symlinks can add up to 80,000 steps, so no step may keep memory. */
    auto_arena struct arena rests = {0};
    const char *cwd = *path == '/' ? NULL : file_real_path(&rests, ".");
    char real[PATH_MAX];
    snprintf(real, sizeof real, "%s", cwd ? cwd : "/");
    for (int followed = 0; *(path += strspn(path, "/"));) {
        auto_arena struct arena step = {0};
        size_t length = strcspn(path, "/");
        const char *next = path_clean(&step, path_from(&step, real, arena_copy(&step, path, length)));
        if (strlen(next) >= sizeof real)
            break;
        const char *target = followed < FILE_MAX_LINKS ? fd_read_link(&step, AT_FDCWD, next) : NULL;
        path += length;
        if (!target || *target == '/')
            snprintf(real, sizeof real, "%s", target ? "/" : next);
        if (!target)
            continue;
        followed++;
        strings_add(arena, links, arena_string(arena, next));
        path = arena_format(&rests, "%s%s", target, path);
    }
    return path_clean(arena, path_from(&rests, real, path));
}

int file_write(int folder, const char *path, const char *value, struct error *err)
{
    auto_close int fd = openat(folder, path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return error_errno(err, "open %s", path);
    if (TEMP_FAILURE_RETRY(write(fd, value, strlen(value))) < 0)
        return error_errno(err, "write \"%.200s\" to %s", value, path);
    return 0;
}

int file_create_public(int folder, const char *path, const void *bytes, size_t length, struct error *err)
{
    auto_close int fd = openat(folder, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (fd < 0 || fchmod(fd, 0644) < 0 || fd_write_all(fd, bytes, length) < 0)
        return error_errno(err, "write %s", path);
    return 0;
}

int file_replace(int folder, const char *path, const void *bytes, size_t length, mode_t mode,
                 struct error *err)
{
    auto_arena struct arena arena = {0};
    unsigned long long tag;
    if (getrandom(&tag, sizeof tag, GRND_INSECURE) != sizeof tag)
        return error_errno(err, "getrandom");
    const char *draft = arena_format(&arena, "%s/.%llx.new", path_parent(&arena, path), tag);

    auto_close int fd = openat(folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0)
        return error_errno(err, "create %s", path);
    if (fd_write_all(fd, bytes, length) == 0 && renameat(folder, draft, folder, path) == 0)
        return 0;
    error_errno(err, "write %s", path);
    unlinkat(folder, draft, 0);
    return -1;
}

bool file_is_draft(const char *name)
{
    return *name == '.' && text_is(name + 1 + strspn(name + 1, "0123456789abcdef"), ".new");
}

int folder_ensure(const char *path, mode_t mode, struct error *err)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT && *path) {
        auto_arena struct arena arena = {0};
        const char *above = path_parent(&arena, path);
        auto_close int parent = text_is(above, path) ? -1 : folder_ensure(above, mode | 0111, err);
        if (parent < 0 || (mkdir(path, mode) < 0 && errno != EEXIST))
            return error_errno(err, "create the folder %s", path);
        fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    }
    return fd < 0 ? error_errno(err, "open the folder %s", path) : fd;
}

/* A tree may be nested deeper than we have descriptors or stack. So what lies deep is moved up to its top. */
struct removal {
    int top;
    unsigned moved;
};

static int remove_entry(struct removal *removal, int parent, const char *name, int depth, struct error *err);

static int empty_folder(struct removal *removal, int folder, int depth, struct error *err)
{
    auto_closedir DIR *listing = fd_list(folder, ".");
    if (!listing)
        return error_errno(err, "list it");
    for (struct dirent *entry; (entry = fd_list_next(listing));)
        if (remove_entry(removal, folder, entry->d_name, depth + 1, err) < 0)
            return -1;
    return 0;
}

static int move_to_top(struct removal *removal, int parent, const char *name, struct error *err)
{
    for (;;) {
        char moved[sizeof "deep-4294967295"];
        snprintf(moved, sizeof moved, "deep-%u", removal->moved++);
        if (renameat2(parent, name, removal->top, moved, RENAME_NOREPLACE) == 0)
            return 0;
        if (errno != EEXIST)
            return error_errno(err, "remove %s", name);
    }
}

static int remove_entry(struct removal *removal, int parent, const char *name, int depth, struct error *err)
{
    if (unlinkat(parent, name, 0) == 0 || errno == ENOENT)
        return 0;
    if (errno != EISDIR)
        return error_errno(err, "remove %s", name);

    auto_arena struct arena arena = {0};
    struct stat status;
    auto_close int folder =
        fd_open(parent, name, O_PATH | O_DIRECTORY, RESOLVE_NO_XDEV | RESOLVE_NO_SYMLINKS);
    if (folder < 0 || fstat(folder, &status) < 0)
        return errno == ENOENT ? 0 : error_errno(err, "open %s", name);
    if ((status.st_mode & S_IRWXU) != S_IRWXU)
        chmod(arena_format(&arena, "/proc/self/fd/%d", folder), S_IRWXU);
    if (depth == DEEPEST_REMOVAL)
        return move_to_top(removal, parent, name, err);

    removal->top = depth ? removal->top : folder;
    unsigned moved_before;
    do {
        moved_before = removal->moved;
        if (empty_folder(removal, folder, depth, err) < 0)
            return error_context(err, "%s", name);
    } while (!depth && removal->moved != moved_before);
    if (unlinkat(parent, name, AT_REMOVEDIR) < 0 && errno != ENOENT)
        return error_errno(err, "remove %s", name);
    return 0;
}

int folder_remove(int parent, const char *name, struct error *err)
{
    return remove_entry(&(struct removal){-1, 0}, parent, name, 0, err);
}
