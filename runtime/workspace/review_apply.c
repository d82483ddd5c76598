#include <errno.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "runtime/workspace/review.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/path.h"

/*
 * Each change is made under this name, then renamed. It is fixed, so that a later run finds what an
 * interrupted one left.
 */
#define DRAFT ".agentrt-apply"

/* Keeps holes. A huge sparse file costs the command nothing, and a plain copy of it could fill the disk. */
static int copy_data(int from, int to, off_t size)
{
    for (off_t at = 0; (at = lseek(from, at, SEEK_DATA)) >= 0;) {
        off_t end = lseek(from, at, SEEK_HOLE);
        if (end < 0 || lseek(to, at, SEEK_SET) < 0 || sendfile(to, from, &at, (size_t)(end - at)) <= 0)
            return -1;
    }
    return errno == ENXIO ? ftruncate(to, size) : -1;
}

static int draft_file(const struct review *review, const struct file_change *change, int parent)
{
    auto_close int from = review_open_below(review->layer, change->path, O_RDONLY);
    auto_close int to = from < 0 ? -1 : openat(parent, DRAFT, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return to < 0 || copy_data(from, to, change->after.st_size) < 0
               ? -1
               : fchmod(to, review_safe_mode(change->after.st_mode));
}

static int draft(const struct review *review, const struct file_change *change, int parent)
{
    if (S_ISREG(change->after.st_mode))
        return draft_file(review, change, parent);
    if (S_ISDIR(change->after.st_mode))
        return mkdirat(parent, DRAFT, review_safe_mode(change->after.st_mode));
    const char *target = review_read_link(review->arena, review->layer, change->path);
    return target ? symlinkat(target, parent, DRAFT) : -1;
}

static void remove_draft(int parent)
{
    int saved = errno;
    if (unlinkat(parent, DRAFT, 0) < 0 && errno == EISDIR)
        unlinkat(parent, DRAFT, AT_REMOVEDIR);
    errno = saved;
}

/* If we are root, gives the draft to the owner of the file that it replaces, or else of its directory. */
static int give_away(const struct review *review, const struct file_change *change, int parent)
{
    struct stat owner = change->before;
    if (geteuid() != 0)
        return 0;
    if (change->kind == CHANGE_ADDED && fstat(parent, &owner) < 0)
        return -1;
    /* The command can remove another's file and make its own there. That must not pass for the other's. */
    if (owner.st_uid != change->after.st_uid && fstat(review->workspace, &owner) < 0)
        return -1;
    auto_close int made = review_open_below(parent, DRAFT, O_PATH);
    struct stat status;
    if (made < 0 || fstat(made, &status) < 0)
        return -1;
    /* The folder's owner could have put a hard link to another's file in its place. */
    errno = EMLINK;
    return !S_ISDIR(status.st_mode) && status.st_nlink != 1
               ? -1
               : fchownat(made, "", owner.st_uid, owner.st_gid, AT_EMPTY_PATH);
}

static int apply_change(const struct review *review, const struct file_change *change, bool has_skipped)
{
    const char *name = path_last(change->path);
    auto_close int parent =
        review_open_below(review->workspace, path_parent(review->arena, change->path), O_PATH | O_DIRECTORY);
    if (parent < 0)
        return -1;
    if (change->kind == CHANGE_DELETED && !S_ISDIR(change->before.st_mode))
        return unlinkat(parent, name, 0);
    if (change->kind == CHANGE_DELETED)
        return unlinkat(parent, name, AT_REMOVEDIR) == 0 || (errno == ENOTEMPTY && has_skipped) ? 0 : -1;
    if (change->kind == CHANGE_MODIFIED && S_ISDIR(change->after.st_mode)) {
        auto_close int folder = review_open_below(parent, name, O_RDONLY | O_DIRECTORY);
        return folder < 0 ? -1 : fchmod(folder, review_safe_mode(change->after.st_mode));
    }
    remove_draft(parent);
    if (draft(review, change, parent) == 0 && give_away(review, change, parent) == 0 &&
        renameat(parent, DRAFT, parent, name) == 0)
        return 0;
    remove_draft(parent); /* it may be what filled the disk */
    return -1;
}

bool review_skips(const struct file_change *change, bool with_protected)
{
    return (change->is_protected && !with_protected) || review_is_special(change) ||
           (change->kind != CHANGE_DELETED && strstr(change->path, DRAFT));
}

/* Deletions come just before the addition that takes their place. */
static int check_room(const struct review *review, bool with_protected, struct error *err)
{
    const char *staying = NULL;
    list_each (change, review->changes) {
        if (review_skips(change, with_protected))
            staying = change->kind == CHANGE_DELETED ? change->path : staying;
        else if (change->kind == CHANGE_ADDED && staying && path_below(staying, change->path))
            return error_set(err,
                             "%.200s would replace the protected %.200s, so nothing was applied; read the "
                             "changes, then add --protected",
                             change->path, staying);
    }
    return 0;
}

int review_apply(const struct review *review, bool with_protected, struct error *err)
{
    list_each (change, review->changes)
        if (change->is_conflict && !review_skips(change, with_protected) &&
            !text_is(path_last(change->path), DRAFT))
            return error_set(
                err,
                "%.200s has changed on the host too, so nothing was applied; merge it by hand into "
                "both %s and %s/upper, and apply again",
                change->path, review->record.workspace, review->path);
    if (check_room(review, with_protected, err) < 0)
        return -1;
    bool has_skipped = false;
    umask(0);
    list_each (change, review->changes) {
        if (review_skips(change, with_protected))
            has_skipped = true;
        else if (apply_change(review, change, has_skipped) < 0 &&
                 !(errno == ENOENT && change->kind == CHANGE_DELETED))
            return error_errno(err, "apply %.200s", change->path);
    }
    /* The caller may now remove the only other copy. */
    return syncfs(review->workspace) < 0 ? error_errno(err, "write %s to disk", review->record.workspace) : 0;
}
