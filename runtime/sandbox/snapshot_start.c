#include "runtime/sandbox/snapshot_start.h"

#include <stdio.h>
#include <unistd.h>

#include "libcontainer/rootfs/overlay.h"
#include "runtime/sandbox/child.h"
#include "runtime/sandbox/layer_copy.h"
#include "runtime/sandbox/leftovers.h"
#include "runtime/sandbox/sandbox.h"
#include "runtime/sandbox/snapshot.h"
#include "runtime/workspace/review.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/log.h"
#include "specs/base/path.h"

int snapshot_copy_review(struct arena *arena, const char *from, const char *to, struct error *err)
{
    struct strings names = {0};
    auto_close int folder = folder_ensure(to, 0700, err);
    if (folder < 0 || store_list(arena, from, &names, err) < 0)
        return -1;
    /* Closed to others, because the command may have left a setuid program in here. */
    if (fchmod(folder, 0700) < 0)
        return error_errno(err, "fill %s", to);
    list_remove_if(name, &names, text_is_one_of(*name, OVERLAY_WORK " " REVIEW_RECORD_FILE));
    strings_add(arena, &names, REVIEW_RECORD_FILE);
    list_each (name, names)
        if (layer_copy(path_from(arena, from, *name), folder, *name, err) < 0)
            return -1;
    return 0;
}

struct review_copy {
    const struct snapshot *snapshot;
    const char *to;
};

static int copy_review_in_child(const void *context, struct error *err)
{
    const struct review_copy *copy = context;
    auto_arena struct arena arena = {0};
    layer_copy_prepare();
    return snapshot_copy_review(&arena, path_from(&arena, copy->snapshot->path, SESSION_REVIEW), copy->to,
                                err);
}

/* `diff` and `apply` need all changes in one layer, and each sandbox adds its own to that. */
static int copy_review(const struct snapshot *snapshot, const char *to, struct error *err)
{
    return child_run("copy the snapshot's review", copy_review_in_child, &(struct review_copy){snapshot, to},
                     err);
}

static bool has_review_for(const struct snapshot *snapshot, const struct sandbox_request *request)
{
    return snapshot && text_is(snapshot->record.workspace, request->workspace);
}

/* For a locked session that does not run. One rename replaces its files, so a kill leaves the old or the new.
 */
static int restore(const struct session *session, const struct snapshot *snapshot, bool with_review,
                   struct error *err)
{
    struct arena *arena = session->runtime->arena;
    const char *draft = path_from(arena, session->path, SESSION_FILES_DRAFT);
    auto_close int files = leftovers_erase(draft, err) < 0 ? -1 : folder_ensure(draft, 0700, err);
    if (files < 0 || snapshot_make_base(snapshot, files, err) < 0 ||
        (with_review && copy_review(snapshot, path_from(arena, draft, SESSION_REVIEW), err) < 0)) {
        ignore_result(leftovers_erase(draft, UNREAD_ERROR));
        return -1;
    }
    /* A new session's directory is synced with its record, and has nothing to lose until then. */
    bool replaces = access(session->files, F_OK) == 0;
    if ((with_review ? syncfs(files)
         : replaces  ? fsync(files)
                     : 0) < 0 ||
        renameat2(AT_FDCWD, draft, AT_FDCWD, session->files, replaces ? RENAME_EXCHANGE : 0) < 0 ||
        (replaces && fsync(session->folder) < 0))
        return error_errno(err, "write %s", session->files);
    return leftovers_erase(draft, err);
}

/* Changes that were made over one image would be nonsense over another. */
static int check_same_root(const struct snapshot *snapshot, const struct sandbox_request *request,
                           const char *remedy, struct error *err)
{
    const char *rootfs = snapshot->record.rootfs;
    if (!snapshot->roots.count || rootfs == request->rootfs || text_is(rootfs, request->rootfs))
        return 0;
    return error_set(err, "snapshot %s has changes to %s, and cannot be used with another root; %s",
                     snapshot->name,
                     rootfs                   ? rootfs
                     : snapshot->record.image ? snapshot->record.image
                                              : "the host's system folders",
                     remedy);
}

/* It was stored with no symlink in it, and any sandbox may have had a directory on the way since. */
static int check_stored_path(struct arena *arena, const struct snapshot *snapshot, const char *path,
                             struct error *err)
{
    if (!path || text_is(file_real_path(arena, path), path))
        return 0;
    return error_set(err, "snapshot %s needs %s, which is gone, or now leads through a symlink; put it back",
                     snapshot->name, path);
}

/* Never a host, a secret or a path that the command could write to: those are each caller's to give. */
static int inherit_flags(struct arena *arena, const struct snapshot *snapshot,
                         struct sandbox_request *request, struct error *err)
{
    const struct snapshot_record *record = &snapshot->record;
    if (!request_has_image(request)) {
        request->image = record->image;
        if (check_stored_path(arena, snapshot, request->rootfs = record->rootfs, err) < 0)
            return -1;
    }
    if (!request->profile && !request->policy)
        request->policy = record->policy;
    /* Another policy file has a default profile of its own, which may be stricter. */
    if (!request->profile && (!request->policy || text_is(request->policy, record->policy)))
        request->profile = record->profile;

    if (record->workspace && !request->workspace) {
        request->is_here = record->is_here;
        if (check_stored_path(arena, snapshot, request->workspace = record->workspace, err) < 0)
            return -1;
    }
    if (record->workspace && !has_review_for(snapshot, request))
        log_warning("the review in snapshot %s is of %s, so this workspace does not get its changes",
                    snapshot->name, text_printable(arena, record->workspace));
    else if (record->workspace && request->session && !request->review)
        request->review = "";
    return 0;
}

static int begin_from(const struct runtime *runtime, struct sandbox_request *request, struct session *session,
                      struct snapshot *snapshot, struct error *err)
{
    if (snapshot_open(runtime, request->from, snapshot, err) < 0 ||
        inherit_flags(runtime->arena, snapshot, request, err) < 0 ||
        check_same_root(snapshot, request, "leave --rootfs out", err) < 0)
        return error_context(err, "--from");
    if (!request->session)
        return 0;
    session->record.placeholders = snapshot->record.placeholders;
    return restore(session, snapshot, has_review_for(snapshot, request) && text_is(request->review, ""), err);
}

/* The name that a session began from stays its --from, whatever becomes of that name or of its files. */
static int check_same_origin(const struct sandbox_request *request, const struct session *session,
                             const struct snapshot *base, struct error *err)
{
    auto_snapshot struct snapshot named = NO_SNAPSHOT;
    if (!request->from || text_is(request->from, session->record.flags.from))
        return 0;
    if (snapshot_open(session->runtime, request->from, &named, err) < 0)
        return error_context(err, "--from");
    if (text_is(named.path, base->path))
        return 0;
    return error_set(
        err,
        "--from: session %s has files of its own; to replace them, run \"agentrt sandbox rollback %s %s\", or else name a new session",
        session->name, session->name, request->from);
}

static int go_on_from_base(struct sandbox_request *request, const struct session *session,
                           struct snapshot *base, struct error *err)
{
    /* A rollback that was killed leaves the old files or half of the new ones. */
    if (leftovers_erase(path_from(session->runtime->arena, session->path, SESSION_FILES_DRAFT), err) < 0 ||
        snapshot_open_base(session, base, err) < 0 || check_same_origin(request, session, base, err) < 0)
        return -1;
    /* Its first start was cut short, before the flags were stored. */
    if (base->path && session->is_new && inherit_flags(session->runtime->arena, base, request, err) < 0)
        return -1;
    return check_same_root(base, request, "give the root that it had, or use another session", err);
}

int snapshot_adopt(const struct runtime *runtime, struct sandbox_request *request, struct session *session,
                   struct error *err)
{
    struct snapshot *snapshot = arena_new(runtime->arena, struct snapshot);
    bool has_files = request->session && !session->is_empty;
    *snapshot = NO_SNAPSHOT;
    if (session->container.folder >= 0 || (!has_files && !request->from))
        return 0;
    int result = has_files ? go_on_from_base(request, session, snapshot, err)
                           : begin_from(runtime, request, session, snapshot, err);
    /* A session's link keeps it. Any other sandbox holds it until its processes end. */
    if (result < 0 || request->session)
        snapshot_close(snapshot);
    request->snapshot = result == 0 && snapshot->path ? snapshot : NULL;
    return result;
}

void snapshot_describe(struct arena *arena, const struct sandbox_request *request, struct plan_request *asked)
{
    const struct snapshot *snapshot = request->snapshot;
    if (!snapshot)
        return;
    asked->root_layers = snapshot->roots;
    asked->home_layers = snapshot->homes;
    if (request->session)
        return;
    asked->placeholders = snapshot->record.placeholders;
    asked->discards_review = has_review_for(snapshot, request) && !request->review;
    if (asked->discards_review)
        asked->review = path_from(arena, snapshot->path, SESSION_REVIEW);
}

/* As an overlay looks a path up: the topmost layer that has a name decides what it is. */
static bool leads_through_symlink(struct arena *arena, const struct plan *plan, const char *top,
                                  const char *place)
{
    struct strings folders = {0};
    list_each (layer, plan->rootfs.layers)
        if (text_is(layer->destination, top))
            strings_add(arena, &folders,
                        strings_contain(&layer->options, "ro")
                            ? layer->source
                            : path_from(arena, layer->source, OVERLAY_UPPER));
    const char *below = path_below(place, top);
    split_each (name, arena, below ? below : "", '/') {
        struct strings inner = {0};
        list_each (folder, folders) {
            struct stat status;
            const char *path = path_from(arena, *folder, name);
            if (lstat(path, &status) < 0)
                continue;
            if (S_ISLNK(status.st_mode) && !inner.count)
                return true;
            if (!S_ISDIR(status.st_mode))
                break;
            strings_add(arena, &inner, path);
        }
        folders = inner;
    }
    return false;
}

/*
 * A symlink in the snapshot could lead one bind into another, where it could cover protected files.
 * session_files.c checks the same for a session's own files.
 */
int snapshot_check_mount_points(const struct sandbox_request *request, const struct plan *plan,
                                struct error *err)
{
    auto_arena struct arena arena = {0};
    const char *home = plan->session_home.place;
    if (!request->snapshot)
        return 0;
    list_each (mount, plan->config.mounts) {
        const char *place = mount->destination;
        bool is_in_home = !text_is_empty(path_below(place, home));
        if ((oci_mount_is_bind(mount) || text_is(place, home)) &&
            leads_through_symlink(&arena, plan, is_in_home ? home : "/", place))
            return error_set(
                err,
                "snapshot %s has a symlink on the way to %s, which would move that mount; choose another place",
                request->snapshot->name, place);
    }
    return 0;
}

int snapshot_seed_review(const struct sandbox_request *request, const struct session *session,
                         bool *is_seeded, struct error *err)
{
    if (!has_review_for(request->snapshot, request) || text_is_empty(request->review) ||
        (session && !session->is_new))
        return 0;
    auto_closedir DIR *listing = opendir(request->review);
    if (listing ? fd_list_next(listing) != NULL : errno != ENOENT)
        return error_set(err, "%s is not empty; remove it, or name a new folder", request->review);
    if (path_below(request->review, request->workspace) || path_below(request->workspace, request->review))
        return error_set(err, "%s and the workspace lie one inside the other; choose a folder beside it",
                         request->review);
    *is_seeded = true;
    return copy_review(request->snapshot, request->review, err);
}

static int check_image_fits(const struct session *session, const struct snapshot *snapshot, struct error *err)
{
    const char *own = session->record.image_id, *needed = snapshot->record.image_id;
    if (snapshot->roots.count && (own || needed) && !text_is(own, needed))
        return error_set(
            err,
            "snapshot %s has changes to another image than session %s has; start another session with --from",
            snapshot->name, session->name);
    return check_same_root(snapshot, &session->record.flags, "start another session with --from", err);
}

static int check_review_fits(const struct session *session, const struct snapshot *snapshot,
                             struct error *err)
{
    const struct sandbox_request *flags = &session->record.flags;
    if (!text_is_empty(flags->review))
        return error_set(
            err,
            "session %s keeps its review in %s, which is yours and is not replaced; start another session with --from %s",
            session->name, flags->review, snapshot->name);
    if (snapshot->record.workspace && (!flags->review || !has_review_for(snapshot, flags)))
        return error_set(
            err,
            "snapshot %s has a review of %s, and session %s has none; start another session with --from %s",
            snapshot->name, snapshot->record.workspace, session->name, snapshot->name);
    return 0;
}

int snapshot_roll_back(const struct runtime *runtime, const char *session_name, const char *name,
                       struct error *err)
{
    auto_session struct session session = NO_SESSION;
    auto_snapshot struct snapshot snapshot = NO_SNAPSHOT;
    bool was_running;
    if (session_open(runtime, session_name, SESSION_CHANGE, &session, err) < 0 ||
        snapshot_open(runtime, name, &snapshot, err) < 0 || check_image_fits(&session, &snapshot, err) < 0 ||
        check_review_fits(&session, &snapshot, err) < 0 || session_stop(&session, &was_running, err) < 0 ||
        restore(&session, &snapshot, snapshot.record.workspace != NULL, err) < 0)
        return -1;
    /* The snapshot that it began from may have lost its name, and now its last user. */
    if (snapshot_collect(runtime, err) < 0)
        log_warning("%s", err->message);
    return 0;
}
