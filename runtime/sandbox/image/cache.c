#include "runtime/sandbox/image/cache.h"

#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "runtime/sandbox/image/manifest.h"
#include "runtime/sandbox/snapshot_store.h"
#include "specs/base/clock.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/path.h"

#define TREES ".images/files"
#define NOTES ".images/sources"
#define RECORD_FILE "image.json"

/* clang-format off */
#define T struct image_record
static const struct shape image_shape = OBJECT_SHAPE(T,
    FIELD(T, version, "version", &uint32_shape, FIELD_REQUIRED),
    FIELD(T, name, "name", &string_shape, FIELD_REQUIRED),
    FIELD(T, created, "created", &string_shape, FIELD_REQUIRED),
    FIELD(T, bytes, "bytes", &uint64_shape, FIELD_ALWAYS),
    FIELD(T, env, "env", &strings_shape, 0),
    FIELD(T, working_directory, "workingDirectory", &string_shape, 0));
/* clang-format on */

int image_open(const struct runtime *runtime, const char *id, struct image *image, struct error *err)
{
    struct arena *arena = runtime->arena;
    const char *path = path_from(arena, store_path(runtime, TREES), id);
    *image = (struct image){id, path_from(arena, path, IMAGE_ROOT), .folder = -1};
    if (!digest_digits(arena_format(arena, "sha256:%s", id)))
        return error_set(err, "%.80s is no image's id", id);
    if ((image->folder = store_hold(path, err)) < 0)
        return -1;
    if (store_load_record(arena, path_from(arena, path, RECORD_FILE), &image_shape, IMAGE_VERSION,
                          &image->record, err) == 0)
        return 0;
    image_close(image);
    return error_set(err, "%.800s; \"agentrt sandbox prune\" removes the images that nothing uses",
                     arena_string(arena, err->message));
}

void image_close(struct image *image)
{
    fd_close(&image->folder);
}

int image_ids(const struct runtime *runtime, struct strings *ids, struct error *err)
{
    return store_list(runtime->arena, store_path(runtime, TREES), ids, err);
}

int image_lock_cache(const struct runtime *runtime, struct error *err)
{
    auto_close int folder = folder_ensure(store_path(runtime, NOTES), 0700, err);
    if (folder < 0 || flock(folder, LOCK_EX | LOCK_NB) == 0)
        return fd_take(&folder);
    if (isatty(STDERR_FILENO))
        dprintf(STDERR_FILENO, "agentrt: waiting for another sandbox, which is unpacking an image\n");
    return TEMP_FAILURE_RETRY(flock(folder, LOCK_EX)) < 0 ? error_errno(err, "lock the cache")
                                                          : fd_take(&folder);
}

int image_begin(const struct runtime *runtime, struct store_draft *draft, struct error *err)
{
    if (image_collect(runtime, false, err) < 0 ||
        store_begin(runtime->arena, store_path(runtime, TREES), draft, err) < 0)
        return -1;
    /* Whatever the umask is. */
    if (mkdirat(draft->folder, IMAGE_ROOT, 0755) < 0 || fchmodat(draft->folder, IMAGE_ROOT, 0755, 0) < 0)
        return error_errno(err, "fill %s", draft->path);
    return 0;
}

int image_publish(const struct runtime *runtime, struct store_draft *draft, const char *id,
                  struct image_record record, struct error *err)
{
    record.version = IMAGE_VERSION;
    record.created = clock_timestamp(runtime->arena);
    record.bytes = store_measure(draft->path);
    struct text json = shape_format(runtime->arena, &image_shape, &record, JSON_ONE_LINE);
    text_add(&json, "\n");
    if (file_replace(draft->folder, RECORD_FILE, json.bytes, json.length, 0600, err) < 0)
        return -1;
    return store_publish(runtime->arena, draft, id, err);
}

const char *image_read_note(const struct runtime *runtime, const char *key)
{
    const char *target =
        fd_read_link(runtime->arena, AT_FDCWD, path_from(runtime->arena, store_path(runtime, NOTES), key));
    return target ? path_last(target) : NULL;
}

/* Without the note, the next start only takes longer. */
void image_write_note(const struct runtime *runtime, const char *key, const char *id)
{
    struct arena *arena = runtime->arena;
    ignore_result(symlink(arena_format(arena, "../%s/%s", path_last(TREES), id),
                          path_from(arena, store_path(runtime, NOTES), key)));
}

/* Sessions first: one may be removed right after a snapshot was taken of it. */
static int find_used(const struct runtime *runtime, struct strings *ids, struct error *err)
{
    struct strings names = {0};
    if (session_names(runtime, &names, err) < 0)
        return -1;
    list_each (name, names) {
        auto_session struct session session = NO_SESSION;
        if (session_open(runtime, *name, SESSION_PEEK, &session, err) < 0 && err->code != ENOENT)
            return error_context(err, "cannot tell which images are still needed");
        if (session.record.image_id)
            strings_add(runtime->arena, ids, session.record.image_id);
    }
    return snapshot_find_images(runtime, ids, err);
}

int image_collect(const struct runtime *runtime, bool prunes, struct error *err)
{
    struct strings keys = {0};
    const char *notes = store_path(runtime, NOTES);
    if (store_collect(runtime, store_path(runtime, TREES), prunes ? find_used : NULL, err) < 0 ||
        (prunes && store_list(runtime->arena, notes, &keys, err) < 0))
        return -1;
    list_each (key, keys)
        if (access(path_from(runtime->arena, notes, *key), F_OK) < 0)
            unlink(path_from(runtime->arena, notes, *key));
    return 0;
}
