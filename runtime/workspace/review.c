/* The life of a review folder: begun, run in, finished, opened, and run in again. */
#include <linux/openat2.h>
#include <sched.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#include "libcontainer/rootfs/overlay.h"
#include "runtime/workspace/review_replace.h"
#include "specs/base/log.h"

#define RECORD(...) FIELD(struct review_record, __VA_ARGS__)
static const struct shape record_shape = OBJECT_SHAPE(
    struct review_record, RECORD(version, "version", &uint32_shape, FIELD_REQUIRED),
    RECORD(workspace, "workspace", &string_shape, FIELD_REQUIRED),
    RECORD(workspace_inode, "workspaceInode", &uint64_shape, FIELD_REQUIRED),
    RECORD(began, "began", &uint64_shape, FIELD_REQUIRED), RECORD(protect, "protect", &strings_shape, 0));

/* Whoever can write to the folder chooses where `apply` writes. */
static int lock_folder(struct review *review, mode_t forbidden, struct error *err)
{
    struct stat status;
    if (review->folder < 0 || fstat(review->folder, &status) < 0)
        return error_errno(err, "open %s", review->path);
    if (status.st_uid != geteuid() || status.st_mode & forbidden)
        return error_set(err, "%s is another user's, or others can write to it; use a folder of your own",
                         review->path);
    review->is_in_use = flock(review->folder, LOCK_EX | LOCK_NB) < 0;
    if (review->is_in_use)
        return error_set(err, "%s is in use; wait for its sandbox or its apply to end", review->path);
    return 0;
}

static uint64_t nanoseconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return file_nanoseconds(now);
}

/*
 * Files get their times from a coarse clock. Returns a moment that is after every earlier change's time and
 * before every later one's.
 */
static uint64_t dividing_moment(void)
{
    uint64_t moment = nanoseconds(CLOCK_REALTIME);
    while (nanoseconds(CLOCK_REALTIME_COARSE) <= moment)
        usleep(500);
    return moment;
}

int review_set_start(struct review *review, uint64_t began, struct error *err)
{
    review->record.version = REVIEW_VERSION;
    review->record.began = began;
    struct text json = shape_format(review->arena, &record_shape, &review->record, JSON_INDENTED);
    return file_replace(review->folder, REVIEW_RECORD_FILE, json.bytes, json.length, 0600, err);
}

static int make_layer(struct review *review, struct error *err)
{
    struct stat top;
    if (stat(review->record.workspace, &top) < 0)
        return error_errno(err, "%s", review->record.workspace);
    /* Closed to others, because the command may leave a setuid program in here. */
    if (fchmod(review->folder, 0700) < 0 || mkdirat(review->folder, OVERLAY_WORK, 0700) < 0 ||
        mkdirat(review->folder, OVERLAY_UPPER, 0700) < 0 ||
        (geteuid() == 0 && fchownat(review->folder, OVERLAY_UPPER, top.st_uid, top.st_gid, 0) < 0) ||
        fchmodat(review->folder, OVERLAY_UPPER, top.st_mode & 01777, 0) < 0)
        return error_errno(err, "fill %s", review->path);
    review->record.workspace_inode = top.st_ino;
    return review_set_start(review, dividing_moment(), err);
}

/*
 * Whether the folder is empty, once it is rid of what make_layer leaves if it fails or is killed. Otherwise
 * that would stop every later run of a session, and no change to a workspace could be held again.
 */
static bool make_empty(const struct review *review)
{
    struct strings names = {0};
    if (review_list(review->arena, review->folder, &names) < 0)
        return false;
    list_each (name, names)
        if (!text_is_one_of(*name, OVERLAY_WORK " " OVERLAY_UPPER) && !file_is_draft(*name))
            return false;
    list_each (name, names)
        if (unlinkat(review->folder, *name, file_is_draft(*name) ? 0 : AT_REMOVEDIR) < 0)
            return false;
    return true;
}

int review_begin(struct arena *arena, const char *path, const char *workspace, const struct strings *protect,
                 struct review *review, struct error *err)
{
    *review = (struct review){
        arena,           path,       -1, .record = {.workspace = workspace, .protect = *protect},
        .workspace = -1, .layer = -1};
    if (path_below(path, workspace) || path_below(workspace, path))
        return error_set(err, "%s and the workspace lie one inside the other; choose a folder beside it",
                         path);
    if ((review->folder = folder_ensure(path, 0700, err)) < 0 || lock_folder(review, S_IWOTH, err) < 0)
        return -1;
    if (!make_empty(review))
        return error_set(err, "%s is not empty; remove it, or name a new folder", path);
    review->is_new = true;
    return make_layer(review, err);
}

/* The kernel leaves a directory in the overlay's work directory that even its owner's `rm` cannot enter. */
static int remove_work(const struct review *review, struct error *err)
{
    ignore_result(fchmodat(review->folder, OVERLAY_WORK "/work", 0700, 0));
    return folder_remove(review->folder, OVERLAY_WORK, err);
}

void review_discard(const struct review *review)
{
    static const char *const names[] = {START_INDEX_FILE, REVIEW_RECORD_FILE, OVERLAY_UPPER};
    if (!review->is_new)
        return;
    ignore_result(remove_work(review, UNREAD_ERROR));
    array_each (name, names)
        ignore_result(folder_remove(review->folder, *name, UNREAD_ERROR));
}

static int open_folder(struct arena *arena, const char *path, bool may_be_in_use, struct review *review,
                       struct error *err)
{
    struct review_record *record = &review->record;
    struct stat top;
    *review = (struct review){
        arena,           path,        .folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC),
        .workspace = -1, .layer = -1, .overrides_modes = geteuid() == 0};
    if (lock_folder(review, S_IWGRP | S_IWOTH, err) < 0 && !(review->is_in_use && may_be_in_use))
        return -1;
    if (file_refuse_pipe(review->folder, REVIEW_RECORD_FILE, err) < 0 ||
        shape_load(arena, &record_shape, review->folder, REVIEW_RECORD_FILE, record, err) < 0)
        return error_context(err, "%s is no folder that --review made", path);
    if (record->version < 1 || record->version > REVIEW_VERSION)
        return error_set(err, "%s has format version %u; use the agentrt that made it", path,
                         record->version);
    review->workspace = fd_open(AT_FDCWD, record->workspace, O_RDONLY | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
    if (review->workspace < 0 || fstat(review->workspace, &top) < 0 || top.st_ino != record->workspace_inode)
        return error_set(err, "the workspace %s was moved or replaced; put it back", record->workspace);
    if ((review->layer = review_open_below(review->folder, OVERLAY_UPPER, O_PATH | O_DIRECTORY)) < 0)
        return error_errno(err, "open %s/" OVERLAY_UPPER, path);
    return 0;
}

static int list_changes(struct review *review, struct error *err)
{
    if ((!review->is_in_use && layer_flatten(review, err) < 0) || bases_load(review, err) < 0 ||
        review_compare(review, err) < 0)
        return -1;
    return bases_save(review, err);
}

int review_finish(struct arena *arena, const char *path, struct review *review, struct error *err)
{
    return open_folder(arena, path, false, review, err) < 0 ? -1 : list_changes(review, err);
}

static int list_and_merge(struct review *review, struct error *err)
{
    review->may_override = true;
    if (list_changes(review, err) < 0)
        return -1;
    /* These only take room, and a child of an apply that was killed may still be writing to the second. */
    if (!review->is_in_use) {
        ignore_result(remove_work(review, UNREAD_ERROR));
        ignore_result(folder_remove(review->folder, SCRATCH_DIRECTORY, UNREAD_ERROR));
    }
    review_sort_out_git(review);
    return review_merge(review, err);
}

int review_open(struct arena *arena, const char *path, struct review *review, struct error *err)
{
    if (open_folder(arena, path, true, review, err) < 0 || list_and_merge(review, err) < 0)
        return -1;
    /* A diff may sit in a pager for hours. */
    flock(review->folder, LOCK_UN);
    return 0;
}

int review_open_to_apply(struct arena *arena, const char *path, struct review *review, struct error *err)
{
    if (open_folder(arena, path, false, review, err) < 0)
        return -1;
    /* Where the file system has no such lock, the check of each file as it is replaced has to do. */
    if (flock(review->workspace, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK) {
        log_warning("waiting for the lock on %s, which another apply may hold",
                    text_printable(arena, review->record.workspace));
        if (flock(review->workspace, LOCK_EX) < 0)
            return error_errno(err, "lock %s", review->record.workspace);
    }
    return replace_recover(review, err) < 0 ? -1 : list_and_merge(review, err);
}

bool review_was_interrupted(const struct review *review)
{
    return !review->is_in_use && faccessat(review->folder, INTENT_FILE, F_OK, AT_EACCESS) == 0;
}

int review_continue(struct arena *arena, const char *path, const char *workspace,
                    const struct strings *protect, struct review *review, struct error *err)
{
    const char *record = path_from(arena, path, REVIEW_RECORD_FILE);
    if (access(record, F_OK) < 0) {
        int result = review_begin(arena, path, workspace, protect, review, err);
        if (result == 0 || access(record, F_OK) < 0)
            return result;
        review_close(review); /* another container of this workspace has just begun it */
    }
    if (open_folder(arena, path, false, review, err) < 0)
        return -1;
    if (!text_is(review->record.workspace, workspace))
        return error_set(err, "%s holds changes to %s; name another folder", path, review->record.workspace);

    /* While `began` is still the last run's, in case that run was never finished. */
    if (replace_recover(review, err) < 0 || list_changes(review, err) < 0)
        return -1;
    layer_prune(review);
    if (bases_forget_spent(review, err) < 0)
        return -1;
    if ((unlinkat(review->folder, START_INDEX_FILE, 0) < 0 && errno != ENOENT) ||
        (mkdirat(review->folder, OVERLAY_WORK, 0700) < 0 && errno != EEXIST))
        return error_errno(err, "fill %s", path);
    list_each (entry, *protect)
        strings_add_once(arena, &review->record.protect, *entry);
    return review_set_start(review, dividing_moment(), err);
}

void review_keep_index(const struct review *review)
{
    struct text index;
    auto_arena struct arena arena = {0};
    auto_close int top = open(review->record.workspace, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (review_read(&arena, top, ".git/index", MAX_GIT_FILE_BYTES, &index))
        ignore_result(
            file_replace(review->folder, START_INDEX_FILE, index.bytes, index.length, 0600, UNREAD_ERROR));
}

int review_add_directory(const struct review *review, const char *path, struct error *err)
{
    if (text_is(path, "."))
        return 0;
    const char *above = path_parent(review->arena, path), *name = path_last(path);
    if (review_add_directory(review, above, err) < 0)
        return -1;
    struct stat status;
    auto_close int top = open(review->record.workspace, O_PATH | O_DIRECTORY | O_CLOEXEC);
    auto_close int real = fd_open(top, path, O_PATH | O_DIRECTORY, RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
    auto_close int parent = review_open_below(review->folder, path_from(review->arena, OVERLAY_UPPER, above),
                                              O_PATH | O_DIRECTORY);
    if (real < 0 || parent < 0 || fstat(real, &status) < 0)
        return error_errno(err, "hold the changes to %.200s", path);
    if (mkdirat(parent, name, 0700) < 0)
        return errno == EEXIST ? 0 : error_errno(err, "hold the changes to %.200s", path);
    if ((geteuid() == 0 && fchownat(parent, name, status.st_uid, status.st_gid, AT_SYMLINK_NOFOLLOW) < 0) ||
        fchmodat(parent, name, status.st_mode & 03777, 0) < 0)
        return error_errno(err, "hold the changes to %.200s", path);
    return 0;
}

void review_close(struct review *review)
{
    if (review->bases)
        fd_close(&review->bases->originals);
    fd_close(&review->layer);
    fd_close(&review->workspace);
    fd_close(&review->folder);
}
