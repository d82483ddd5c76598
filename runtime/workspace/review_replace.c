#include "runtime/workspace/review_replace.h"

#include <inttypes.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "specs/base/log.h"

/* Git's lock on a file is any file of that name with ".lock". Ours is a link to this, so that we know it. */
#define LOCK_TARGET "locked-by-agentrt"
#define LOCK_TRIES 100
#define LOCK_PAUSE_MICROSECONDS 10000

static int fail(int code)
{
    errno = code;
    return -1;
}

/* The kernel grants a read lease only on a file that nobody has open for writing. */
static bool is_being_written(int file)
{
    if (fcntl(file, F_SETLEASE, F_RDLCK) < 0)
        return errno == EAGAIN;
    fcntl(file, F_SETLEASE, F_UNLCK);
    return false;
}

static int open_if_regular(int parent, const char *name, const struct file_state *state)
{
    return S_ISREG(state->mode) ? review_open_below(parent, name, O_RDONLY) : -1;
}

/* For bytes of the host's that have no place to go back to. */
static const char *name_saved_copy(struct arena *arena, const char *path, uint64_t inode)
{
    const char *name = arena_format(arena, "%.200s.saved-%" PRIu64, path_last(path), inode);
    log_warning("%s was saved just as it was being replaced; that version is beside it, as %s",
                text_printable(arena, path), text_printable(arena, name));
    return name;
}

static void release(const struct replacer *replacer, struct watched_file *watched)
{
    auto_arena struct arena arena = {0};
    struct file_state now;
    if (!watched->path)
        return;
    if (file_state_read(watched->fd, "", &now) == 0 && !now.links &&
        !file_state_is_same(&now, &watched->state)) {
        auto_close int parent = review_open_below(replacer->review->workspace,
                                                  path_parent(&arena, watched->path), O_PATH | O_DIRECTORY);
        auto_close int copy = openat(parent < 0 ? replacer->review->workspace : parent,
                                     name_saved_copy(&arena, watched->path, now.inode),
                                     O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (copy < 0 || fd_copy_sparse(watched->fd, copy) < 0)
            log_warning("that copy could not be written: %s", strerror(errno));
        ignore_result(fchown(copy, now.uid, now.gid));
    }
    close(watched->fd);
    watched->path = NULL;
}

/* Takes the descriptor. A large file is not held, because the apply may need its room on the disk. */
static void watch(struct replacer *replacer, int *file, const struct file_state *state)
{
    if (*file < 0 || state->size > MAX_TEXT_BYTES)
        return;
    struct watched_file *place = &replacer->watched[replacer->next_watched++ % WATCHED_FILES];
    release(replacer, place);
    *place = (struct watched_file){arena_string(replacer->review->arena, replacer->intent->path),
                                   fd_take(file), *state};
}

static int remove_draft(const struct replacer *replacer)
{
    if (unlinkat(replacer->parent, replacer->draft, 0) == 0 || errno == ENOENT)
        return 0;
    return errno == EISDIR ? unlinkat(replacer->parent, replacer->draft, AT_REMOVEDIR) : -1;
}

/* NFS and some FUSE file systems take no flags. There, only the check just before protects a save. */
static int move(int parent, const char *from, const char *to, unsigned flags)
{
    struct file_state there;
    if (renameat2(parent, from, parent, to, flags) == 0)
        return 0;
    if (errno != EINVAL || file_state_read(parent, to, &there) < 0)
        return -1;
    return there.mode && flags == RENAME_NOREPLACE ? fail(EEXIST) : renameat(parent, from, parent, to);
}

enum draft_fate {
    DRAFT_FAILED = -1,
    DRAFT_GONE,
    DRAFT_IS_HOSTS, /* it holds bytes that exist nowhere else */
};

/* Removes what has the draft name, if that is our draft or the file that it was meant to replace. */
static enum draft_fate dispose(struct replacer *replacer)
{
    const struct intent *intent = replacer->intent;
    struct file_state found;
    if (!intent->is_moving)
        return remove_draft(replacer);
    if (file_state_read(replacer->parent, replacer->draft, &found) < 0)
        return DRAFT_FAILED;
    if (!found.mode)
        return DRAFT_GONE;

    /* Writers first: once none is left, the state that we read is final. */
    auto_close int file = open_if_regular(replacer->parent, replacer->draft, &found);
    if (file >= 0 && (is_being_written(file) || file_state_read(file, "", &found) < 0))
        return DRAFT_IS_HOSTS;
    if (!file_state_is_same(&found, &intent->expected) && !file_state_is_same(&found, &intent->draft))
        return DRAFT_IS_HOSTS;
    if (remove_draft(replacer) < 0)
        return DRAFT_FAILED;
    watch(replacer, &file, &found);
    return DRAFT_GONE;
}

/* Frees the draft name. Fails with ESTALE after it has undone the change for the sake of the host's bytes. */
static int clear_draft(struct replacer *replacer)
{
    const char *name = path_last(replacer->intent->path);
    struct file_state placed, displaced;
    enum draft_fate fate = dispose(replacer);
    if (fate != DRAFT_IS_HOSTS)
        return fate;

    if (file_state_read(replacer->parent, name, &placed) < 0)
        return -1;
    bool is_place_ours = !placed.mode || file_state_is_same(&placed, &replacer->intent->draft);
    if (is_place_ours && renameat2(replacer->parent, replacer->draft, replacer->parent, name,
                                   placed.mode ? RENAME_EXCHANGE : RENAME_NOREPLACE) == 0)
        fate = dispose(replacer);
    if (fate == DRAFT_IS_HOSTS &&
        (file_state_read(replacer->parent, replacer->draft, &displaced) < 0 ||
         move(replacer->parent, replacer->draft,
              name_saved_copy(replacer->review->arena, replacer->intent->path, displaced.inode),
              RENAME_NOREPLACE) < 0))
        return -1;
    return fate == DRAFT_FAILED ? -1 : fail(ESTALE);
}

static int check_host(const struct replacer *replacer, const struct file_change *change, int old)
{
    const struct file_state *seen = &change->before;
    struct file_state now;
    if (file_state_read(replacer->parent, path_last(change->path), &now) < 0)
        return -1;
    if (!file_state_is_same(&now, seen) || (seen->links == 1 && now.changed != seen->changed))
        return fail(ESTALE);
    return old >= 0 && is_being_written(old) ? fail(ETXTBSY) : 0;
}

static int move_into_place(const struct replacer *replacer, const struct file_change *change)
{
    struct intent *intent = replacer->intent;
    const char *name = path_last(change->path);
    auto_close int old = open_if_regular(replacer->parent, name, &change->before);
    intent->expected = change->before;
    if (change->kind != CHANGE_DELETED &&
        (draft_make(replacer, change, old) < 0 ||
         file_state_read(replacer->parent, replacer->draft, &intent->draft) < 0))
        return -1;
    if (change->kind != CHANGE_ADDED && check_host(replacer, change, old) < 0)
        return -1;

    /* A kill between any two stores must leave a record that is true. */
    atomic_signal_fence(memory_order_seq_cst);
    intent->is_moving = true;
    int result = change->kind == CHANGE_DELETED
                     ? move(replacer->parent, name, replacer->draft, RENAME_NOREPLACE)
                     : move(replacer->parent, replacer->draft, name,
                            change->kind == CHANGE_ADDED ? RENAME_NOREPLACE : RENAME_EXCHANGE);
    return result < 0 && (errno == EEXIST || errno == ENOENT) ? fail(ESTALE) : result;
}

static int replace_file(struct replacer *replacer, const struct file_change *change)
{
    if (move_into_place(replacer, change) == 0)
        return change->kind == CHANGE_ADDED ? 0 : clear_draft(replacer);
    int reason = errno;
    ignore_result(remove_draft(replacer)); /* it may be what filled the disk */
    return fail(reason);
}

static const char *lock_name(struct arena *arena, const char *path)
{
    return arena_format(arena, "%s.lock", path_last(path));
}

static void unlock_for_git(const struct replacer *replacer)
{
    auto_arena struct arena arena = {0};
    int saved_errno = errno;
    const char *lock = lock_name(&arena, replacer->intent->path);
    if (text_is(fd_read_link(&arena, replacer->parent, lock), LOCK_TARGET))
        unlinkat(replacer->parent, lock, 0);
    errno = saved_errno;
}

/* Without Git's lock, a `git commit` that has read the old value could write over ours. */
static int replace_locked(struct replacer *replacer, const struct file_change *change)
{
    auto_arena struct arena arena = {0};
    for (int tries = 0; symlinkat(LOCK_TARGET, replacer->parent, lock_name(&arena, change->path)) < 0;
         tries++) {
        if (errno != EEXIST || tries == LOCK_TRIES)
            return errno == EEXIST ? fail(ENOLCK) : -1;
        usleep(LOCK_PAUSE_MICROSECONDS);
    }
    int result = replace_file(replacer, change);
    unlock_for_git(replacer);
    return result;
}

static int change_directory(struct replacer *replacer, const struct file_change *change)
{
    const char *name = path_last(change->path);
    if (change->kind == CHANGE_DELETED)
        return unlinkat(replacer->parent, name, AT_REMOVEDIR) < 0 && errno != ENOENT ? -1 : 0;
    if (change->kind == CHANGE_ADDED && replace_file(replacer, change) == 0)
        return 0;
    if (change->kind == CHANGE_ADDED && errno != ESTALE)
        return -1;
    /* One that the host has just made serves as well as ours. */
    auto_close int directory = review_open_below(replacer->parent, name, O_RDONLY | O_DIRECTORY);
    if (directory < 0)
        return fail(ESTALE);
    return change->kind == CHANGE_ADDED ? 0 : fchmod(directory, review_safe_mode(change->after.mode));
}

static int enter_parent(struct replacer *replacer, const char *path)
{
    auto_arena struct arena arena = {0};
    const struct review *review = replacer->review;
    const char *above = path_parent(&arena, path);
    /* The host may have moved the directory that we hold, which costs no bytes: we then change it there. */
    if (replacer->parent >= 0 && text_is(above, replacer->parent_path))
        return 0;
    fd_close(&replacer->parent);
    fd_close(&replacer->layer_parent);
    replacer->parent_path = arena_string(review->arena, above);
    replacer->layer_parent = review_open_below(review->layer, above, O_PATH | O_DIRECTORY);
    if ((replacer->parent = review_open_below(review->workspace, above, O_PATH | O_DIRECTORY)) < 0)
        return errno == ENOENT || errno == ENOTDIR || errno == ELOOP ? fail(ESTALE) : -1;
    return file_state_read(replacer->parent, "", &replacer->parent_state);
}

int replace_one(struct replacer *replacer, const struct file_change *change)
{
    struct intent *intent = replacer->intent;
    if (strlen(change->path) >= sizeof intent->path)
        return fail(ENAMETOOLONG);
    if (enter_parent(replacer, change->path) < 0)
        return -1;
    intent->is_moving = false;
    intent->draft = (struct file_state){0};
    stpcpy(intent->path, change->path);

    if (S_ISDIR(change->before.mode) || S_ISDIR(change->after.mode))
        return change_directory(replacer, change);
    enum git_role role = change->git_role;
    bool git_locks_it = role == GIT_ROLE_REF || role == GIT_ROLE_PACKED_REFS || role == GIT_ROLE_INDEX;
    return git_locks_it && change->is_shared_repository ? replace_locked(replacer, change)
                                                        : replace_file(replacer, change);
}

/* The file is mapped, so that noting each step costs no system call. */
int replace_begin(const struct review *review, struct replacer *replacer, struct error *err)
{
    struct stat folder;
    *replacer = (struct replacer){review, .parent = -1, .layer_parent = -1};
    auto_close int file = openat(review->folder, INTENT_FILE, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0 || (errno = posix_fallocate(file, 0, sizeof(struct intent))) ||
        fstat(review->folder, &folder) < 0 || file_state_read(review->workspace, "", &replacer->top) < 0 ||
        (replacer->intent = mmap(NULL, sizeof(struct intent), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)) ==
            MAP_FAILED)
        return error_errno(err, "write %s/" INTENT_FILE, review->path);
    if (replacer->intent->version > INTENT_VERSION)
        return error_set(err, "a newer agentrt began to apply %s; go on with that one", review->path);
    replacer->intent->version = INTENT_VERSION;
    /* Each review has a name of its own, so that none takes what another left for its own. */
    replacer->draft = arena_format(review->arena, DRAFT_PREFIX "-%jx-%jx", (uintmax_t)folder.st_ino,
                                   (uintmax_t)review->record.began);
    /* It is sent if someone opens a file in the moment in which we hold a lease on it. */
    signal(SIGIO, SIG_IGN);
    return 0;
}

void replace_end(struct replacer *replacer, bool is_whole)
{
    array_each (watched, replacer->watched)
        release(replacer, watched);
    fd_close(&replacer->parent);
    fd_close(&replacer->layer_parent);
    munmap(replacer->intent, sizeof *replacer->intent);
    if (is_whole)
        unlinkat(replacer->review->folder, INTENT_FILE, 0);
}

int replace_recover(const struct review *review, struct error *err)
{
    struct replacer replacer;
    if (!review_was_interrupted(review))
        return 0;
    if (replace_begin(review, &replacer, err) < 0)
        return -1;
    char *path = replacer.intent->path;
    int result = 0;
    path[PATH_MAX - 1] = '\0';
    if (*path && enter_parent(&replacer, path) == 0) {
        if (clear_draft(&replacer) < 0 && errno != ESTALE)
            result = error_errno(err, "tidy up beside %.200s after an interrupted apply", path);
        unlock_for_git(&replacer);
    }
    replace_end(&replacer, false);
    return result;
}
