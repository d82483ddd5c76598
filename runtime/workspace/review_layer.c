/*
 * The upper layer between runs. An opaque or a renamed directory means something only together with the
 * workspace as it was, so both are spelt out as files and whiteouts while that is still so. Each step leaves
 * what an overlay would show as it was, so an interrupted pass can be made again.
 */
#include <limits.h>
#include <stdio.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "runtime/workspace/review_parts.h"

/* The kernel uses the first kind under root, and the second in a user namespace or where we ask for it. */
#define TRUSTED_OPAQUE "trusted.overlay.opaque"
#define USER_OPAQUE "user.overlay.opaque"
#define REDIRECT "trusted.overlay.redirect"
#define COPY_FILE "copy"

static bool has_mark(int directory, const char *attribute)
{
    char value;
    return fgetxattr(directory, attribute, &value, 1) == 1 && value == 'y';
}

bool layer_is_opaque(int directory)
{
    return has_mark(directory, USER_OPAQUE) || has_mark(directory, TRUSTED_OPAQUE);
}

bool layer_is_renamed(int directory)
{
    return fgetxattr(directory, REDIRECT, NULL, 0) > 0;
}

/* A directory of the layer. */
struct place {
    const char *path;
    const char *source; /* the workspace's directory that shows through it, or NULL */
};

static const char *find_source(struct arena *arena, int directory, struct place above, const char *name)
{
    char redirect[PATH_MAX] = "";
    if (layer_is_opaque(directory))
        return NULL;
    if (fgetxattr(directory, REDIRECT, redirect, sizeof redirect - 1) > 0 && *redirect == '/')
        return arena_string(arena, redirect + 1);
    return above.source ? review_join(arena, above.source, *redirect ? redirect : name) : NULL;
}

static int draft_copy(const struct review *review, int source, const char *name, mode_t mode)
{
    auto_arena struct arena arena = {0};
    if (S_ISDIR(mode))
        return mkdirat(review->folder, COPY_FILE, 0700);
    if (S_ISLNK(mode)) {
        const char *target = fd_read_link(&arena, source, name);
        return target ? symlinkat(target, review->folder, COPY_FILE) : -1;
    }
    auto_close int from = review_open_below(source, name, O_RDONLY);
    auto_close int to =
        from < 0 ? -1 : openat(review->folder, COPY_FILE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return to < 0 ? -1 : fd_copy_sparse(from, to);
}

/* A directory's files follow when the pass gets to it. */
static int copy_up(const struct review *review, int source, int directory, const char *name)
{
    struct file_state state;
    if (file_state_read(source, name, &state) < 0)
        return errno == EXDEV ? 0 : -1;
    if (!S_ISREG(state.mode) && !S_ISDIR(state.mode) && !S_ISLNK(state.mode))
        return 0;
    if (folder_remove(review->folder, COPY_FILE, UNREAD_ERROR) < 0 ||
        draft_copy(review, source, name, state.mode) < 0 ||
        fchownat(review->folder, COPY_FILE, state.uid, state.gid, AT_SYMLINK_NOFOLLOW) < 0 ||
        (!S_ISLNK(state.mode) && fchmodat(review->folder, COPY_FILE, state.mode & 0777, 0) < 0))
        return -1;
    return renameat(review->folder, COPY_FILE, directory, name);
}

static int white_out(const struct review *review, int source, int directory, const char *name)
{
    (void)review, (void)source;
    return mknodat(directory, name, S_IFCHR, 0);
}

/* Calls `add` for each name that the workspace has in `source` and the layer's directory lacks. */
static int fill_from(const struct review *review, const char *source, int directory,
                     int (*add)(const struct review *, int, int, const char *))
{
    auto_arena struct arena arena = {0};
    struct strings names = {0};
    struct file_state state;
    auto_close int from = review_open_below(review->workspace, source, O_PATH | O_DIRECTORY);
    if (from < 0)
        return errno == ENOENT || errno == ENOTDIR || errno == ELOOP || errno == EXDEV ? 0 : -1;
    if (review_list(&arena, from, &names) < 0)
        return -1;
    list_each (name, names)
        if (file_state_read(directory, *name, &state) < 0 ||
            (!state.mode && add(review, from, directory, *name) < 0))
            return -1;
    return 0;
}

static int remove_marks(int directory)
{
    static const char *const marks[] = {REDIRECT, TRUSTED_OPAQUE, USER_OPAQUE};
    array_each (mark, marks)
        if (fgetxattr(directory, *mark, NULL, 0) >= 0 && fremovexattr(directory, *mark) < 0)
            return -1;
    return 0;
}

/* So that an ordinary user can read on. `apply` opens a directory to its owner in any case. */
static int open_directory(const struct review *review, const char *path)
{
    auto_arena struct arena arena = {0};
    struct stat status;
    auto_close int directory = review_open_below(review->layer, path, O_PATH | O_DIRECTORY);
    if (directory < 0 || fstat(directory, &status) < 0)
        return -1;
    if (geteuid() != 0 && (status.st_mode & S_IRWXU) != S_IRWXU)
        chmod(arena_format(&arena, "/proc/self/fd/%d", directory), (status.st_mode & 07777) | S_IRWXU);
    return review_open_below(directory, "", O_RDONLY | O_DIRECTORY);
}

static int list_directories(struct arena *arena, int directory, struct strings *names)
{
    auto_closedir DIR *listing = fd_list(directory, ".");
    for (struct dirent *entry; listing && (entry = fd_list_next(listing));)
        if (entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN)
            strings_add(arena, names, arena_string(arena, entry->d_name));
    return listing ? 0 : -1;
}

/* Holds no descriptor while it descends. */
static int flatten(const struct review *review, struct place above, const char *name, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct strings below = {0};
    struct place place = {review_join(&arena, above.path, name), NULL};
    auto_close int directory = open_directory(review, place.path);
    if (directory < 0)
        return errno == ENOTDIR || errno == ELOOP || errno == ENAMETOOLONG
                   ? 0
                   : error_errno(err, "open %.200s", place.path);

    place.source = *name ? find_source(&arena, directory, above, name) : "";
    bool is_detached = !text_is(place.source, place.path);
    if ((is_detached && place.source && fill_from(review, place.source, directory, copy_up) < 0) ||
        list_directories(&arena, directory, &below) < 0)
        return error_errno(err, "keep the files of %.200s", place.path);
    fd_close(&directory);
    list_each (child, below)
        if (flatten(review, place, *child, err) < 0)
            return -1;
    if (!is_detached)
        return 0;

    /* Without the marks, the workspace's files would show through: first by way of the parent, then its own.
     */
    const char *inherited = above.source ? review_join(&arena, above.source, name) : place.path;
    if ((directory = open_directory(review, place.path)) < 0 ||
        (!text_is(inherited, place.path) && fill_from(review, inherited, directory, white_out) < 0) ||
        fill_from(review, place.path, directory, white_out) < 0 || remove_marks(directory) < 0)
        return error_errno(err, "note what was removed from %.200s", place.path);
    return 0;
}

int layer_flatten(const struct review *review, struct error *err)
{
    return flatten(review, (struct place){"", ""}, "", err) < 0 ? error_context(err, "%s", review->path) : 0;
}

void layer_prune(const struct review *review)
{
    for (size_t i = review->bases->found.count; i-- > 0;) {
        auto_arena struct arena arena = {0};
        struct base *base = review->bases->found.items[i];
        if (!base->is_spent)
            continue;
        auto_close int parent =
            review_open_below(review->layer, path_parent(&arena, base->path), O_PATH | O_DIRECTORY);
        /* A directory with changes in it stays, and so does its base. */
        base->is_spent =
            unlinkat(parent, path_last(base->path), S_ISDIR(base->layer.mode) ? AT_REMOVEDIR : 0) == 0;
    }
}
