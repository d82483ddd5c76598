/* From an overlay's upper layer and the workspace to a list of changes. */
#include <errno.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "runtime/plan/survey.h"
#include "runtime/workspace/review.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"

#define OPAQUE_ATTRIBUTE "user.overlay.opaque"

/* What lies below a folder. */
struct level {
    bool in_workspace, in_layer;
    bool is_opaque; /* the layer hides what the workspace has here */
};

bool review_is_special(const struct file_change *change)
{
    mode_t mode = change->after.st_mode;
    return mode && !S_ISREG(mode) && !S_ISDIR(mode) && !S_ISLNK(mode);
}

mode_t review_safe_mode(mode_t mode)
{
    return (mode & 0777) | (S_ISDIR(mode) ? S_IRWXU : 0);
}

static int look(int top, const char *path, struct stat *status, struct error *err)
{
    auto_close int fd = review_open_below(top, path, O_PATH);
    if ((fd < 0 && errno != ENOENT) || (fd >= 0 && fstat(fd, status) < 0))
        return error_errno(err, "look at %.200s", path);
    return 0;
}

static int add_names(struct arena *arena, int top, const char *path, struct strings *names, struct error *err)
{
    auto_close int folder = review_open_below(top, path, O_PATH | O_DIRECTORY);
    auto_closedir DIR *listing = folder < 0 ? NULL : fd_list(folder, ".");
    if (!listing)
        return error_errno(err, "list %.200s", path);
    for (struct dirent *entry; (entry = fd_list_next(listing));)
        strings_add_format(arena, names, "%s%s%s", path, *path ? "/" : "", entry->d_name);
    return 0;
}

static bool is_opaque(const struct review *review, const char *path)
{
    char value;
    auto_close int folder = review_open_below(review->layer, path, O_RDONLY | O_DIRECTORY);
    return fgetxattr(folder, OPAQUE_ATTRIBUTE, &value, 1) == 1 && value == 'y';
}

static bool has_same_bytes(const struct review *review, const char *path)
{
    static char old_bytes[65536], new_bytes[sizeof old_bytes];
    auto_close int old = review_open_below(review->workspace, path, O_RDONLY);
    auto_close int new = review_open_below(review->layer, path, O_RDONLY);
    for (;;) {
        ssize_t length = read(old, old_bytes, sizeof old_bytes);
        if (length < 0 || read(new, new_bytes, sizeof new_bytes) != length ||
            memcmp(old_bytes, new_bytes, (size_t)length) != 0)
            return false;
        if (length == 0)
            return true;
    }
}

static bool is_unchanged(const struct review *review, const struct file_change *change)
{
    const struct stat *before = &change->before, *after = &change->after;
    if ((before->st_mode & S_IFMT) != (after->st_mode & S_IFMT) ||
        review_safe_mode(before->st_mode) != review_safe_mode(after->st_mode))
        return false;
    if (S_ISLNK(after->st_mode))
        return text_is(review_read_link(review->arena, review->workspace, change->path),
                       review_read_link(review->arena, review->layer, change->path));
    return !S_ISREG(after->st_mode) ||
           (before->st_size == after->st_size && has_same_bytes(review, change->path));
}

static void note(struct review *review, enum change_kind kind, struct file_change change)
{
    change.kind = kind;
    if (kind != CHANGE_MODIFIED)
        *(kind == CHANGE_ADDED ? &change.before : &change.after) = (struct stat){0};
    bool is_folder = S_ISDIR(change.before.st_mode) || S_ISDIR(change.after.st_mode);
    change.is_protected = survey_is_sensitive(change.path, is_folder, &review->record.protect);
    /* Such a link can put a submodule's hooks and config under names that nothing protects. */
    if (S_ISLNK(change.after.st_mode) &&
        strcasestr(arena_format(review->arena, "/%s", change.path), "/.git/"))
        change.is_protected = true;
    *list_add(review->arena, &review->changes) = change;
}

static int compare_folder(struct review *review, const char *path, struct level level, struct error *err);

static int compare_entry(struct review *review, const char *path, struct level level, struct error *err)
{
    struct file_change change = {.path = path};
    if ((level.in_workspace && look(review->workspace, path, &change.before, err) < 0) ||
        (level.in_layer && look(review->layer, path, &change.after, err) < 0))
        return -1;
    if (S_ISCHR(change.after.st_mode) && change.after.st_rdev == 0)
        change.after.st_mode = 0; /* a whiteout */
    bool was_folder = S_ISDIR(change.before.st_mode), is_folder = S_ISDIR(change.after.st_mode);

    if (change.before.st_mode && (!change.after.st_mode || was_folder != is_folder)) {
        if (was_folder && compare_folder(review, path, (struct level){true, false, true}, err) < 0)
            return -1;
        note(review, CHANGE_DELETED, change);
        change.before.st_mode = 0;
    }
    if (change.after.st_mode && (!change.before.st_mode || !is_unchanged(review, &change)))
        note(review, change.before.st_mode ? CHANGE_MODIFIED : CHANGE_ADDED, change);
    if (!is_folder)
        return 0;
    return compare_folder(review, path,
                          (struct level){was_folder, true, level.is_opaque || is_opaque(review, path)}, err);
}

/* Holds no descriptor while it descends. The kernel's limit on a path's length bounds the depth. */
static int compare_folder(struct review *review, const char *path, struct level level, struct error *err)
{
    struct strings paths = {0};
    if ((level.in_layer && add_names(review->arena, review->layer, path, &paths, err) < 0) ||
        (level.in_workspace && level.is_opaque &&
         add_names(review->arena, review->workspace, path, &paths, err) < 0))
        return -1;
    strings_sort(&paths);
    for (size_t i = 0; i < paths.count; i++)
        if ((i == 0 || !text_is(paths.items[i], paths.items[i - 1])) &&
            compare_entry(review, paths.items[i], level, err) < 0)
            return -1;
    return 0;
}

int review_compare(struct review *review, struct error *err)
{
    return compare_folder(review, "", (struct level){true, true, false}, err);
}
