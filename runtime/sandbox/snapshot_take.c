/* Taking a snapshot. It only reads the session's files, so however it ends, they are as they were. */
#include <signal.h>
#include <sys/file.h>
#include <unistd.h>

#include "libcontainer/rootfs/overlay.h"
#include "runtime/sandbox/child.h"
#include "runtime/sandbox/layer_copy.h"
#include "runtime/sandbox/snapshot.h"
#include "runtime/sandbox/snapshot_start.h"
#include "runtime/workspace/review.h"
#include "specs/base/clock.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/log.h"
#include "specs/base/path.h"

struct taking {
    const struct session *session;
    const char *home, *root, *review; /* what is to be copied, or NULL */
    const struct snapshot *base;
    struct store_draft draft;
};

static const char *if_present(const char *path)
{
    return path && access(path, F_OK) == 0 ? path : NULL;
}

/* For a session that was rolled back, and has not run since. */
static int add_empty_home(const struct taking *taking, struct error *err)
{
    const struct stored_layer *below = taking->base->homes.items;
    if (mkdirat(taking->draft.folder, SESSION_HOME, 0755) < 0 ||
        fchownat(taking->draft.folder, SESSION_HOME, below->uid, below->gid, 0) < 0)
        return error_errno(err, "fill %s", taking->draft.path);
    return 0;
}

static int copy_files(const void *context, struct error *err)
{
    const struct taking *taking = context;
    struct arena *arena = taking->session->runtime->arena;
    int draft = taking->draft.folder;
    layer_copy_prepare();
    if ((taking->home ? layer_copy(taking->home, draft, SESSION_HOME, err) : add_empty_home(taking, err)) <
            0 ||
        (taking->root && layer_copy(taking->root, draft, SESSION_ROOT, err) < 0))
        return -1;
    if (!taking->review)
        return 0;

    /* Notes what the changes were made to, as the end of a run does. If that fails, the next start tries
     * again. */
    struct review review;
    const char *copy = path_from(arena, taking->draft.path, SESSION_REVIEW);
    if (snapshot_copy_review(arena, taking->review, copy, err) < 0)
        return -1;
    ignore_result(review_finish(arena, copy, &review, UNREAD_ERROR));
    return 0;
}

/* A signal waits until the session runs again. One from the terminal still ends the child at once. */
static int copy_running(const struct taking *taking, struct error *err)
{
    const struct session *session = taking->session;
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    int result = session_pause(session, err);
    if (result == false)
        log_warning(
            "session %s has no cgroup and cannot be paused, so a file that it writes now may be caught half written",
            session->name);
    if (result >= 0)
        result = child_run("copy the session's files", copy_files, taking, err);
    if (session_resume(session, result < 0 ? UNREAD_ERROR : err) < 0)
        result = -1;
    sigprocmask(SIG_SETMASK, &before, NULL);
    return result;
}

static int copy_stopped(const struct taking *taking, struct error *err)
{
    auto_close int review = taking->review ? open(taking->review, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (review >= 0 && flock(review, LOCK_SH | LOCK_NB) < 0)
        return error_set(err, "%s is in use; wait for its sandbox or its apply to end", taking->review);
    return child_run("copy the session's files", copy_files, taking, err);
}

static int find_files(struct taking *taking, struct error *err)
{
    const struct session *session = taking->session;
    const struct snapshot *base = taking->base;
    struct arena *arena = session->runtime->arena;
    const char *home = base->path ? SESSION_HOME_CHANGES "/" OVERLAY_UPPER : SESSION_HOME;
    taking->home = if_present(path_from(arena, session->files, home));
    taking->root = if_present(path_from(arena, session->files, SESSION_ROOT "/" OVERLAY_UPPER));
    taking->review = if_present(session_review(session, &session->record.flags));
    if (session->is_new || (!taking->home && !base->path))
        return error_set(err, "session %s has not run yet; run a command in it first", session->name);
    if (base->homes.count >= MAX_SNAPSHOT_GENERATIONS)
        return error_set(
            err,
            "session %s began from a chain of %d snapshots, which is the most; roll it back to an earlier one",
            session->name, MAX_SNAPSHOT_GENERATIONS);
    return 0;
}

static struct snapshot_record describe(const struct taking *taking)
{
    const struct snapshot *base = taking->base;
    const struct session *session = taking->session;
    const struct sandbox_request *flags = &session->record.flags;
    struct arena *arena = session->runtime->arena;
    struct snapshot_record record = {.created = clock_timestamp(arena),
                                     .session = session->name,
                                     .rootfs = flags->rootfs,
                                     .image = flags->image,
                                     .image_id = session->record.image_id,
                                     .profile = flags->profile,
                                     .policy = flags->policy,
                                     .workspace = taking->review ? flags->workspace : NULL,
                                     .is_here = taking->review && flags->is_here,
                                     .placeholders = session->record.placeholders};
    if (base->path)
        strings_add(arena, &record.below, path_last(base->path));
    list_append(arena, &record.below, base->record.below);
    return record;
}

int snapshot_take(const struct runtime *runtime, const char *session_name, const char *name,
                  struct error *err)
{
    auto_session struct session session = NO_SESSION;
    auto_snapshot struct snapshot base = NO_SNAPSHOT;
    struct taking taking = {&session, .base = &base, .draft.folder = -1};
    if (session_open(runtime, session_name, SESSION_CHANGE, &session, err) < 0 ||
        session_find_container(&session, true, err) < 0 || snapshot_open_base(&session, &base, err) < 0 ||
        find_files(&taking, err) < 0 || snapshot_begin(runtime, name, &taking.draft, err) < 0)
        return -1;

    int result = (session.container.folder >= 0 ? copy_running : copy_stopped)(&taking, err);
    if (result == 0)
        result = snapshot_publish(runtime, name, &taking.draft, describe(&taking), err);
    store_abandon(&taking.draft);
    if (result < 0) /* its files may be whole, and lack only the name */
        ignore_result(snapshot_collect(runtime, UNREAD_ERROR));
    return result;
}
