#include "runtime/sandbox/session.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "libcontainer/process/pidfd.h"
#include "runtime/lifecycle/users.h"
#include "runtime/sandbox/leftovers.h"
#include "runtime/sandbox/store.h"
#include "runtime/state/workspaces.h"
#include "specs/base/clock.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/log.h"
#include "specs/base/path.h"

#define RECORD_FILE "session.json"
#define DRAFT_FILE "session.json.new"
#define CONTAINER_LINK "container"
#define PAUSED_FILE "paused"
#define DROPPED_REVIEW "review.dropped"
#define REMOVED_PREFIX ".removed-"
#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_+-."
#define MAX_NAME_BYTES 200

static struct shape flags_shape(struct arena *arena)
{
    static const struct shape *const shapes[] = {[FLAG_SWITCH] = &bool_shape,
                                                 [FLAG_TEXT] = &string_shape,
                                                 [FLAG_OPTIONAL_TEXT] = &string_shape,
                                                 [FLAG_LIST] = &strings_shape};
    struct LIST_OF(struct field) fields = {0};
    for (const struct sandbox_flag *flag = sandbox_flags; flag->name; flag++)
        if (flag->storage != FLAG_PER_CALL)
            *list_add(arena, &fields) = (struct field){flag->name, flag->offset, shapes[flag->kind], 0};
    *list_add(arena, &fields) = (struct field){0};
    return (struct shape){SHAPE_OBJECT, sizeof(struct sandbox_request), .fields = fields.items};
}

struct json *session_describe_flags(struct arena *arena, const struct sandbox_request *flags)
{
    struct shape shape = flags_shape(arena);
    return shape_encode(arena, &shape, flags);
}

static struct json *encode_flags(struct arena *arena, const void *value)
{
    return session_describe_flags(arena, value);
}

/* A flag that we do not know may be a restriction, so it is never skipped. */
static int decode_flags(struct arena *arena, const struct json *json, void *value, struct error *err)
{
    struct shape shape = flags_shape(arena);
    for (const struct json *member = json->type == JSON_OBJECT ? json->first : NULL; member;
         member = member->next) {
        const struct field *field = shape.fields;
        while (field->key && !text_is(field->key, member->key))
            field++;
        if (!field->key)
            return error_set(err, "this version of agentrt does not know --%.80s", member->key);
    }
    return shape_decode(arena, &shape, json, NULL, value, err);
}

static const struct shape stored_flags = {SHAPE_CUSTOM, sizeof(struct sandbox_request),
                                          .decode = decode_flags, .encode = encode_flags};

/* clang-format off */
#define T struct session_record
#define VERSION_FIELD FIELD(T, version, "version", INTEGER(uint32_t, 1, UINT32_MAX), FIELD_REQUIRED)
static const struct shape version_shape = OBJECT_SHAPE(T, VERSION_FIELD);
static const struct shape session_shape = OBJECT_SHAPE(T, VERSION_FIELD,
    FIELD(T, created, "created", &string_shape, FIELD_REQUIRED),
    FIELD(T, flags, "flags", &stored_flags, FIELD_REQUIRED),
    FIELD(T, image_id, "imageId", &string_shape, 0),
    FIELD(T, placeholders, "placeholders", &string_map_shape, 0),
    FIELD(T, written, "written", &strings_shape, 0),
    FIELD(T, links, "links", &strings_shape, 0),
    FIELD(T, warned, "warned", &strings_shape, 0));
/* clang-format on */

static const char *store_of(const struct runtime *runtime)
{
    return policy_sessions_path(runtime->arena, runtime->is_rootless);
}

static int as_missing(struct error *err)
{
    err->code = ENOENT;
    return -1;
}

static int does_not_exist(const struct session *session, struct error *err)
{
    error_record(err, 0, "there is no session %s; \"agentrt sandbox list\" shows those that there are",
                 session->name);
    return as_missing(err);
}

int session_lock(const struct session *session, struct error *err)
{
    return TEMP_FAILURE_RETRY(flock(session->folder, LOCK_EX)) < 0
               ? error_errno(err, "lock %s", session->path)
               : 0;
}

void session_unlock(const struct session *session)
{
    flock(session->folder, LOCK_UN);
}

void session_close(struct session *session)
{
    container_close(&session->container);
    fd_close(&session->folder);
}

static int open_folder(struct session *session, enum session_access access, struct error *err)
{
    for (struct stat held, named;; fd_close(&session->folder)) {
        session->folder = access == SESSION_ENSURE ? folder_ensure(session->path, 0700, err)
                                                   : open(session->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (session->folder < 0 && access == SESSION_ENSURE)
            return error_context(err, "--session");
        if (session->folder < 0 || fstat(session->folder, &held) < 0)
            return errno == ENOENT ? does_not_exist(session, err)
                                   : error_errno(err, "open %s", session->path);
        if (access != SESSION_SALVAGE && store_check_private(session->path, &held, err) < 0)
            return -1;
        if (access != SESSION_PEEK && session_lock(session, err) < 0)
            return -1;
        /* It may have been removed while we waited. */
        if (stat(session->path, &named) == 0 && file_is_same(&held, &named))
            return 0;
    }
}

static int load_record(struct session *session, struct error *err)
{
    struct arena *arena = session->runtime->arena;
    struct session_record *record = &session->record;
    struct text text;
    int result = file_refuse_pipe(session->folder, RECORD_FILE, err);
    if (result == 0)
        result = file_read(arena, session->folder, RECORD_FILE, JSON_MAX_BYTES, &text, err);
    session->is_new = result < 0 && err->code == ENOENT;
    if (session->is_new) {
        session->is_empty = access(session->files, F_OK) < 0;
        *record = (struct session_record){SESSION_VERSION, .created = clock_timestamp(arena)};
        return 0;
    }
    if (result == 0 && (result = shape_parse(arena, &version_shape, &text, DIALECT_OCI, record, err)) == 0 &&
        record->version > SESSION_VERSION)
        return error_set(err, "session %s has format version %u; use the agentrt that made it", session->name,
                         record->version);
    if (result < 0 || shape_parse(arena, &session_shape, &text, DIALECT_OCI, record, err) < 0)
        return error_set(
            err,
            "%s/" RECORD_FILE
            " cannot be used (%.500s); delete that file to start with no stored flags, or run \"agentrt sandbox remove %s\"",
            session->path, arena_string(arena, err->message), session->name);
    session->saved = text.bytes;
    return 0;
}

int session_check_name(const char *kind, const char *name, struct error *err)
{
    if (*name && !strchr(".-", *name) && !name[strspn(name, NAME_CHARACTERS)] &&
        strlen(name) <= MAX_NAME_BYTES)
        return 0;
    error_record(
        err, 0,
        "invalid %s name \"%.80s\": use up to %d letters, digits and \"_+-.\", and no dot or dash first",
        kind, name, MAX_NAME_BYTES);
    return as_missing(err);
}

int session_open(const struct runtime *runtime, const char *name, enum session_access access,
                 struct session *session, struct error *err)
{
    *session = NO_SESSION;
    session->runtime = runtime;
    session->name = name;
    if (session_check_name("session", name, err) < 0)
        return -1;
    session->path = store_path(runtime, name);
    session->files = path_from(runtime->arena, session->path, SESSION_FILES);
    if (open_folder(session, access, err) < 0)
        return -1;
    return load_record(session, err) < 0 && access != SESSION_SALVAGE ? -1 : 0;
}

static bool is_regular_file(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 && S_ISREG(status.st_mode);
}

int session_names(const struct runtime *runtime, struct strings *names, struct error *err)
{
    int result = store_list(runtime->arena, store_of(runtime), names, err);
    list_remove_if(name, names, is_regular_file(store_path(runtime, *name)));
    return result;
}

/* Not by file_replace: this file must outlast a power cut, and the lock lets the draft have a fixed name. */
int session_save(struct session *session, struct error *err)
{
    struct text text = shape_format(session->runtime->arena, &session_shape, &session->record, JSON_INDENTED);
    text_add(&text, "\n");
    if (text_is(text.bytes, session->saved))
        return 0;
    int folder = session->folder;
    unlinkat(folder, DRAFT_FILE, 0);
    auto_close int draft = openat(folder, DRAFT_FILE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (draft < 0 || fd_write_all(draft, text.bytes, text.length) < 0 || fsync(draft) < 0 ||
        renameat(folder, DRAFT_FILE, folder, RECORD_FILE) < 0 || fsync(folder) < 0)
        return error_errno(err, "write %s/" RECORD_FILE, session->path);
    session->saved = text.bytes;
    session->is_new = false;
    return 0;
}

int session_store_allowed(struct session *session, const char *entry, struct error *err)
{
    strings_add_once(session->runtime->arena, &session->record.flags.allow, entry);
    return session_save(session, err);
}

const char *session_review(const struct session *session, const struct sandbox_request *flags)
{
    return text_is(flags->review, "") ? path_from(session->runtime->arena, session->files, SESSION_REVIEW)
                                      : flags->review;
}

/* The link has the whole path, because a login with another XDG_RUNTIME_DIR has another state root. */
int session_name_container(const struct session *session, const char *id, struct error *err)
{
    const char *path = path_from(session->runtime->arena, session->runtime->root, id);
    if ((unlinkat(session->folder, CONTAINER_LINK, 0) < 0 && errno != ENOENT) ||
        symlinkat(path, session->folder, CONTAINER_LINK) < 0)
        return error_errno(err, "write %s/" CONTAINER_LINK, session->path);
    return 0;
}

/* Warns if the container vanished without being removed, and its copies of protected files with it. */
static void report_unsettled(const struct session *session)
{
    struct arena *arena = session->runtime->arena;
    if (unlink(path_from(arena, session->files, SESSION_UNSETTLED)) == 0)
        log_warning(
            "the last run of session %s was cut short, as by a reboot or a logout. Its changes to "
            "protected files and Git's settings are lost, and nothing has looked for new files that the "
            "host would act on; check %s before you run Git or open an editor there",
            session->name, text_printable(arena, strings_join(arena, &session->record.written, ", ")));
}

/* If the files are not found, the session was renamed while it ran, and the container is still its own. */
bool session_is_foreign(const struct session *session, const struct container *container)
{
    struct saved_plan saved;
    struct stat own, used;
    return saved_plan_load(container, &saved, UNREAD_ERROR) == 0 && saved.disk.folder &&
           stat(saved.disk.folder, &used) == 0 &&
           (stat(session->files, &own) < 0 || !file_is_same(&own, &used));
}

int session_pause(const struct session *session, struct error *err)
{
    const struct cgroup *cgroup = &session->container.record.cgroup;
    if (!cgroup_freezer_folder(cgroup) || cgroup_is_frozen(cgroup))
        return cgroup_is_frozen(cgroup);
    if (file_replace(session->folder, PAUSED_FILE, "", 0, 0600, err) < 0 ||
        cgroup_freeze(cgroup, true, err) < 0)
        return error_context(err, "pause session %s", session->name);
    return true;
}

int session_resume(const struct session *session, struct error *err)
{
    if (faccessat(session->folder, PAUSED_FILE, F_OK, 0) < 0)
        return 0;
    if (session->container.folder >= 0 && cgroup_freeze(&session->container.record.cgroup, false, err) < 0)
        return error_context(err, "resume session %s", session->name);
    unlinkat(session->folder, PAUSED_FILE, 0);
    return 0;
}

int session_find_container(struct session *session, bool clears, struct error *err)
{
    struct arena *arena = session->runtime->arena;
    struct container *container = &session->container;
    const char *path = fd_read_link(arena, session->folder, CONTAINER_LINK);
    if (!path || !is_sandbox_id(path_last(path))) /* since what it leads to may be deleted below */
        return 0;
    session->its_runtime = *session->runtime;
    session->its_runtime.root = path_parent(arena, path);
    bool runs = container_open(&session->its_runtime, path_last(path), CONTAINER_READ, container, err) == 0 &&
                users_remain(container) == 1 && container->record.pid &&
                container_status(container) != STATUS_STOPPED && !process_is_exiting(container->record.pid);
    if (runs && !session_is_foreign(session, container))
        return clears ? session_resume(session, err) : 0;
    container_close(container);
    if (runs || !clears)
        return 0;
    if (leftovers_remove(&session->its_runtime, path_last(path), NULL, err) < 0)
        return -1;
    report_unsettled(session);
    return session_resume(session, err);
}

/*
 * Whether the session's name is also that of a review folder in the working directory. One in a place that
 * the session could write to does not count, since its workload may have made it.
 */
static bool is_plain_review(const struct session *session)
{
    struct arena *arena = session->runtime->arena;
    const char *record = file_real_path(arena, path_from(arena, session->name, "review.json"));
    const char *here = file_real_path(arena, ".");
    list_each (folder, session->record.written)
        if (here && path_below(path_from(arena, here, session->name), *folder))
            return false;
    return record;
}

static int find_held_changes(const struct session *session, const char **folder, struct error *err)
{
    const struct runtime *runtime = session->runtime;
    const char *workspace = session->record.flags.workspace;
    *folder = workspace ? workspace_held_path(runtime->arena, runtime->is_rootless, workspace) : NULL;
    if (*folder && access(*folder, F_OK) == 0)
        return 0;
    if (workspace && session->container.folder >= 0)
        return error_set(err,
                         "session %s has no review, and its changes to protected files are held only once it "
                         "ends; run \"agentrt sandbox stop %s\"",
                         session->name, session->name);
    return error_set(err,
                     "session %s has no review, and no changes are held; start it with --review to get one",
                     session->name);
}

static int refuse_running(const char *name, struct error *err)
{
    return error_set(
        err,
        "session %s is running, and could still change its files; end it, or run \"agentrt sandbox stop %s\"",
        name, name);
}

int session_find_review(const struct runtime *runtime, bool is_to_apply, const char **name, struct error *err)
{
    auto_session struct session session = NO_SESSION;
    if (session_open(runtime, *name, SESSION_CHANGE, &session, err) < 0)
        return err->code == ENOENT ? 0 : -1;
    if (session.is_empty || is_plain_review(&session))
        return 0;
    if (session_find_container(&session, true, err) < 0)
        return -1;
    /* It may have one from before a --reset. */
    const char *own = path_from(runtime->arena, session.files, SESSION_REVIEW);
    const char *folder = text_is_empty(session.record.flags.review) ? own : session.record.flags.review;
    if (folder == own && access(own, F_OK) < 0)
        return find_held_changes(&session, name, err);
    if (is_to_apply && session.container.folder >= 0)
        return refuse_running(*name, err);
    *name = folder;
    return 0;
}

int session_drop_review(const struct runtime *runtime, const char *name, const char *folder,
                        struct error *err)
{
    struct arena *arena = runtime->arena;
    auto_session struct session session = NO_SESSION;
    bool is_session = session_open(runtime, name, SESSION_CHANGE, &session, err) == 0;
    if (!is_session && err->code != ENOENT)
        return -1;
    if (!is_session || !text_is(folder, path_from(arena, session.files, SESSION_REVIEW)))
        return error_set(err, "no changes are held for %s; to drop a review, remove its folder %s", name,
                         folder);
    if (session_find_container(&session, true, err) < 0)
        return -1;
    if (session.container.folder >= 0)
        return refuse_running(name, err);

    /* Moved away first, so that a kill cannot leave half a review for the next run to go on from. */
    const char *dropped = path_from(arena, session.path, DROPPED_REVIEW);
    if (leftovers_erase(dropped, err) < 0)
        return -1;
    return rename(folder, dropped) < 0 ? error_errno(err, "remove %s", folder)
                                       : leftovers_erase(dropped, err);
}

int session_remove(struct session *session, struct error *err)
{
    const struct runtime *runtime = session->runtime;
    struct stat status;
    if (fstat(session->folder, &status) < 0)
        return error_errno(err, "remove %s", session->path);
    const char *hidden =
        store_path(runtime, arena_format(runtime->arena, REMOVED_PREFIX "%" PRIu64, (uint64_t)status.st_ino));
    if (rename(session->path, hidden) < 0)
        return error_errno(err, "remove %s", session->path);
    fd_close(&session->folder);
    return leftovers_erase(hidden, err);
}

int session_finish_removals(const struct runtime *runtime, struct error *err)
{
    struct strings names = {0};
    if (store_list_hidden(runtime->arena, store_of(runtime), &names, err) < 0)
        return -1;
    list_each (name, names)
        if (text_after(*name, REMOVED_PREFIX) && leftovers_erase(store_path(runtime, *name), err) < 0)
            return -1;
    return 0;
}
