#include "runtime/sandbox/snapshot_store.h"

#include <unistd.h>

#include "runtime/sandbox/snapshot.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/path.h"

#define NAMES ".snapshots/names"
#define TREES ".snapshots/files"
#define RECORD_FILE "snapshot.json"
#define BASE_LINK "snapshot" /* in a session's files */
#define ID_DIGITS 16

static int check_id(const char *id, struct error *err)
{
    return strspn(id, "0123456789abcdef") == ID_DIGITS && !id[ID_DIGITS]
               ? 0
               : error_set(err, "is no snapshot's id");
}

/* clang-format off */
#define T struct snapshot_record
static const struct shape snapshot_shape = OBJECT_SHAPE(T,
    FIELD(T, version, "version", &uint32_shape, FIELD_REQUIRED),
    FIELD(T, created, "created", &string_shape, FIELD_REQUIRED),
    FIELD(T, session, "session", &string_shape, FIELD_REQUIRED),
    FIELD(T, bytes, "bytes", &uint64_shape, FIELD_ALWAYS),
    FIELD(T, below, "below", ARRAY_OF(CHECKED_STRING(check_id)), FIELD_REQUIRED),
    FIELD(T, rootfs, "rootfs", &string_shape, 0),
    FIELD(T, image, "image", &string_shape, 0),
    FIELD(T, image_id, "imageId", &string_shape, 0),
    FIELD(T, profile, "profile", &string_shape, 0),
    FIELD(T, policy, "policy", &string_shape, 0),
    FIELD(T, workspace, "workspace", &string_shape, 0),
    FIELD(T, is_here, "here", &bool_shape, 0),
    FIELD(T, placeholders, "placeholders", &string_map_shape, 0));
/* clang-format on */

static const char *path_in(const struct runtime *runtime, const char *store, const char *name)
{
    return path_from(runtime->arena, store_path(runtime, store), name);
}

static int load_record(struct arena *arena, const char *path, struct snapshot_record *record,
                       struct error *err)
{
    *record = (struct snapshot_record){0};
    return store_load_record(arena, path_from(arena, path, RECORD_FILE), &snapshot_shape, SNAPSHOT_VERSION,
                             record, err);
}

static int add_layers(struct arena *arena, const char *path, struct snapshot *snapshot, struct error *err)
{
    struct stat status;
    const char *home = path_from(arena, path, SESSION_HOME), *root = path_from(arena, path, SESSION_ROOT);
    if (lstat(home, &status) < 0)
        return error_errno(err, "open %s", home);
    *list_add(arena, &snapshot->homes) = (struct stored_layer){home, status.st_uid, status.st_gid};
    if (lstat(root, &status) < 0)
        return errno == ENOENT ? 0 : error_errno(err, "open %s", root);
    *list_add(arena, &snapshot->roots) = (struct stored_layer){root, status.st_uid, status.st_gid};
    return 0;
}

static int open_by_id(const struct runtime *runtime, const char *id, struct snapshot *snapshot,
                      struct error *err)
{
    struct arena *arena = runtime->arena;
    snapshot->path = path_in(runtime, TREES, id);
    if ((snapshot->folder = store_hold(snapshot->path, err)) < 0 ||
        load_record(arena, snapshot->path, &snapshot->record, err) < 0 ||
        add_layers(arena, snapshot->path, snapshot, err) < 0)
        return -1;
    list_each (below, snapshot->record.below)
        if (add_layers(arena, path_in(runtime, TREES, *below), snapshot, err) < 0)
            return -1;
    return 0;
}

/* The id that a name or a base leads to. If there is no such link, it is NULL. */
static int read_id(struct arena *arena, const char *link, const char **id, struct error *err)
{
    const char *target = fd_read_link(arena, AT_FDCWD, link);
    *id = target ? path_last(target) : NULL;
    return target || errno == ENOENT || errno == ENOTDIR ? 0 : error_errno(err, "read %s", link);
}

static int does_not_exist(const char *name, struct error *err)
{
    error_record(err, 0, "there is no snapshot %s; \"agentrt sandbox list\" shows those that there are",
                 name);
    err->code = ENOENT;
    return -1;
}

int snapshot_open(const struct runtime *runtime, const char *name, struct snapshot *snapshot,
                  struct error *err)
{
    const char *id, *link = path_in(runtime, NAMES, name);
    struct stat status;
    *snapshot = (struct snapshot){name, .folder = -1};
    if (session_check_name("snapshot", name, err) < 0 || read_id(runtime->arena, link, &id, err) < 0)
        return -1;
    if (id && open_by_id(runtime, id, snapshot, err) == 0)
        return 0;
    if (!id || lstat(link, &status) < 0)
        return does_not_exist(name, err);
    err->code = 0;
    return error_context(err, "snapshot %s cannot be used", name);
}

int snapshot_open_base(const struct session *session, struct snapshot *snapshot, struct error *err)
{
    struct arena *arena = session->runtime->arena;
    const char *id;
    *snapshot = (struct snapshot){arena_format(arena, "below session %s", session->name), .folder = -1};
    if (read_id(arena, path_from(arena, session->files, BASE_LINK), &id, err) < 0 ||
        (id && open_by_id(session->runtime, id, snapshot, err) < 0))
        return error_context(err, "the snapshot %s cannot be used", snapshot->name);
    return 0;
}

void snapshot_close(struct snapshot *snapshot)
{
    fd_close(&snapshot->folder);
}

int snapshot_make_base(const struct snapshot *snapshot, int files, struct error *err)
{
    auto_arena struct arena arena = {0};
    const char *target = arena_format(&arena, "../../" TREES "/%s", path_last(snapshot->path));
    return symlinkat(target, files, BASE_LINK) < 0 ? error_errno(err, "link to snapshot %s", snapshot->name)
                                                   : 0;
}

static int is_taken(const char *name, struct error *err)
{
    error_record(
        err, 0,
        "there is a snapshot %s already; choose another name, or run \"agentrt sandbox remove --snapshot %s\"",
        name, name);
    err->code = EEXIST;
    return -1;
}

int snapshot_begin(const struct runtime *runtime, const char *name, struct store_draft *draft,
                   struct error *err)
{
    struct stat status;
    if (session_check_name("snapshot", name, err) < 0)
        return -1;
    if (lstat(path_in(runtime, NAMES, name), &status) == 0)
        return is_taken(name, err);
    if (store_collect(runtime, store_path(runtime, TREES), NULL, err) < 0)
        return -1;
    return store_begin(runtime->arena, store_path(runtime, TREES), draft, err);
}

int snapshot_publish(const struct runtime *runtime, const char *name, struct store_draft *draft,
                     struct snapshot_record record, struct error *err)
{
    struct arena *arena = runtime->arena;
    const char *id = store_random_digits(arena, ID_DIGITS, err);
    if (!id)
        return -1;
    record.version = SNAPSHOT_VERSION;
    record.bytes = store_measure(draft->path);
    struct text json = shape_format(arena, &snapshot_shape, &record, JSON_INDENTED);
    text_add(&json, "\n");

    auto_close int names = folder_ensure(store_path(runtime, NAMES), 0700, err);
    if (names < 0 || file_replace(draft->folder, RECORD_FILE, json.bytes, json.length, 0600, err) < 0 ||
        store_publish(arena, draft, id, err) < 0)
        return -1;
    if (symlinkat(arena_format(arena, "../%s/%s", path_last(TREES), id), names, name) < 0 || fsync(names) < 0)
        return errno == EEXIST ? is_taken(name, err) : error_errno(err, "name snapshot %s", name);
    return 0;
}

static int add_linked(struct arena *arena, const char *link, struct strings *ids, struct error *err)
{
    const char *id;
    if (read_id(arena, link, &id, err) < 0)
        return -1;
    if (id)
        strings_add(arena, ids, id);
    return 0;
}

/*
 * Whoever records a need holds only the topmost snapshot. So each tree keeps those below it for as long as it
 * exists, named or not, and a chain is removed from its top.
 */
static int find_used(const struct runtime *runtime, struct strings *ids, struct error *err)
{
    struct arena *arena = runtime->arena;
    struct strings names = {0}, sessions = {0}, trees = {0};
    if (store_list(arena, store_path(runtime, NAMES), &names, err) < 0 ||
        session_names(runtime, &sessions, err) < 0 ||
        store_list(arena, store_path(runtime, TREES), &trees, err) < 0)
        return -1;
    list_each (name, names)
        if (add_linked(arena, path_in(runtime, NAMES, *name), ids, err) < 0)
            return -1;
    list_each (session, sessions)
        if (add_linked(arena, path_in(runtime, *session, SESSION_FILES "/" BASE_LINK), ids, err) < 0)
            return -1;
    list_each (tree, trees) {
        struct snapshot_record record;
        if (load_record(arena, path_in(runtime, TREES, *tree), &record, err) == 0)
            list_append(arena, ids, record.below);
        else if (strings_contain(ids, *tree))
            return error_context(err, "cannot tell which snapshots are still needed");
    }
    return 0;
}

int snapshot_collect(const struct runtime *runtime, struct error *err)
{
    return store_collect(runtime, store_path(runtime, TREES), find_used, err);
}

int snapshot_find_images(const struct runtime *runtime, struct strings *ids, struct error *err)
{
    struct strings trees = {0};
    if (store_list(runtime->arena, store_path(runtime, TREES), &trees, err) < 0)
        return -1;
    list_each (tree, trees) {
        struct snapshot_record record;
        if (load_record(runtime->arena, path_in(runtime, TREES, *tree), &record, err) < 0 &&
            err->code != ENOENT)
            return error_context(err, "cannot tell which images are still needed");
        if (record.image_id)
            strings_add(runtime->arena, ids, record.image_id);
    }
    return 0;
}

int snapshot_list(const struct runtime *runtime, struct snapshot_summaries *summaries, struct error *err)
{
    struct strings names = {0};
    if (store_list(runtime->arena, store_path(runtime, NAMES), &names, err) < 0)
        return -1;
    list_each (name, names) {
        auto_snapshot struct snapshot snapshot = NO_SNAPSHOT;
        const struct snapshot_record *record = &snapshot.record;
        if (snapshot_open(runtime, *name, &snapshot, err) == 0)
            *list_add(runtime->arena, summaries) =
                (struct snapshot_summary){*name, record->created, record->session, record->bytes, NULL};
        else if (err->code != ENOENT)
            *list_add(runtime->arena, summaries) =
                (struct snapshot_summary){*name, .problem = arena_string(runtime->arena, err->message)};
    }
    return 0;
}

int snapshot_measure(const struct runtime *runtime, const char *session, uint64_t *bytes, struct error *err)
{
    struct strings trees = {0};
    *bytes = 0;
    if (store_list(runtime->arena, store_path(runtime, TREES), &trees, err) < 0)
        return -1;
    list_each (tree, trees) {
        struct snapshot_record record;
        if (load_record(runtime->arena, path_in(runtime, TREES, *tree), &record, err) == 0 &&
            text_is(record.session, session))
            *bytes += record.bytes;
    }
    return 0;
}

int snapshot_remove(const struct runtime *runtime, const char *name, struct error *err)
{
    if (session_check_name("snapshot", name, err) < 0)
        return -1;
    if (unlink(path_in(runtime, NAMES, name)) < 0)
        return errno == ENOENT ? does_not_exist(name, err) : error_errno(err, "remove snapshot %s", name);
    return snapshot_collect(runtime, err) < 0
               ? error_context(err, "snapshot %s is gone, but not its files", name)
               : 0;
}
