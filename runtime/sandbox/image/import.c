#include "runtime/sandbox/image/import.h"

#include <inttypes.h>
#include <unistd.h>

#include "libcontainer/rootfs/resolve.h"
#include "runtime/sandbox/image/engines.h"
#include "runtime/sandbox/image/manifest.h"
#include "runtime/sandbox/image/unpack.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/path.h"

/* The prefixes are skopeo's. What a path holds is seen from its content, so all are the same to us. */
#define PATH_PREFIXES "oci: oci-archive: docker-archive: dir:"
#define ARCHIVE_SUFFIXES ".tar .tgz .tar.gz .tar.zst .tar.xz .tar.bz2"
static const struct string_entry engine_prefixes[] = {
    {"docker-daemon:", "docker"}, {"containers-storage:", "podman"}, {"", "docker podman"}};

struct import {
    const struct runtime *runtime;
    const char *name, *reference; /* the second chooses among the images of a layout, and may be NULL */
    struct image *image;
    int lock; /* of the cache, once it is needed */
};

/* Never by whether such a file exists: a workload could plant one with the name of an engine's image. */
static const char *path_in_name(struct arena *arena, const char *name)
{
    split_each (prefix, arena, PATH_PREFIXES, ' ')
        if (text_after(name, prefix))
            return text_after(name, prefix);
    split_each (suffix, arena, ARCHIVE_SUFFIXES, ' ')
        if (text_ends_with(arena_copy(arena, name, strcspn(name, ":")), suffix))
            return name;
    return *name == '/' || *name == '.' ? name : NULL;
}

/* "PATH" or "PATH:REFERENCE", where both may have colons. The longest path that exists counts. */
static const char *split_path(struct arena *arena, const char *text, const char **reference)
{
    char *path = arena_string(arena, text);
    *reference = NULL;
    for (char *colon; access(path, F_OK) < 0 && (colon = strrchr(path, ':')); *colon = '\0')
        *reference = text + (colon - path) + 1;
    return path;
}

int image_settle_name(struct arena *arena, const char **name, struct error *err)
{
    const char *text = path_in_name(arena, *name), *reference;
    if (strstr(*name, "://"))
        return error_set(
            err, "agentrt does not pull; use \"docker pull\", \"podman pull\" or \"skopeo copy\" first");
    if (!text)
        return 0;
    const char *path = split_path(arena, text, &reference), *real = file_real_path(arena, path);
    if (!real)
        return error_errno(err, "%s", path);
    *name = reference ? arena_format(arena, "%s:%s", real, reference) : real;
    return 0;
}

/* The layout may be hostile, so no link leads out of it, and a FIFO in it hangs nothing. */
static int open_part(int layout, const char *path, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct stat status;
    auto_close int part = root_open(layout, path, 0);
    if (part < 0 || fstat(part, &status) < 0)
        return error_errno(err, "open %.200s", path);
    if (!S_ISREG(status.st_mode))
        return error_set(err, "%.200s is not a regular file", path);
    int file = open(arena_format(&arena, "/proc/self/fd/%d", part), O_RDONLY | O_CLOEXEC);
    return file < 0 ? error_errno(err, "open %.200s", path) : file;
}

static int read_part(const struct layout_reader *reader, const char *path, struct text *content,
                     struct error *err)
{
    auto_close int file = open_part(*(const int *)reader->context, path, err);
    if (file < 0)
        return -1;
    return file_read_fd(reader->arena, file, JSON_MAX_BYTES, content, err) < 0
               ? error_context(err, "%.200s", path)
               : 0;
}

/* Returns whether the cache has it. If not, the cache is now locked, so that many starts unpack it only once.
 */
static int find_or_lock(struct import *import, const char *id, const char *key, struct error *err)
{
    for (;;) {
        const char *known = id ? id : image_read_note(import->runtime, key);
        if (known && image_open(import->runtime, known, import->image, err) == 0)
            return true;
        if (known && err->code != ENOENT)
            return -1;
        if (import->lock >= 0)
            return false;
        if ((import->lock = image_lock_cache(import->runtime, err)) < 0)
            return -1;
    }
}

static int unpack_layers(int layout, const struct image_manifest *manifest, const struct image_config *config,
                         const struct store_draft *draft, struct error *err)
{
    auto_arena struct arena arena = {0};
    uint64_t bytes = 0;
    size_t count = manifest->layers.count;
    if (count != config->layer_digests.count)
        return error_set(err, "it has %zu layers, and its config names %zu", count,
                         config->layer_digests.count);
    auto_close int root = openat(draft->folder, IMAGE_ROOT, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (size_t i = 0; i < count; i++) {
        const char *title = arena_format(&arena, "unpacking layer %zu of %zu", i + 1, count);
        auto_close int layer = open_part(layout, manifest->layers.items[i], err);
        if (layer < 0 || unpack_archive(&(struct unpack_request){layer, root, title,
                                                                 config->layer_digests.items[i], &bytes},
                                        err) < 0)
            return error_context(err, "layer %zu of %zu", i + 1, count);
    }
    return 0;
}

static int add_to_cache(struct import *import, int layout, const struct image_manifest *manifest,
                        const struct text *document, const char *id, struct error *err)
{
    const struct runtime *runtime = import->runtime;
    struct image_config config;
    if (image_config_parse(document, &config, err) < 0)
        return -1;
    struct image_record record = {.name = import->name, .env = config.env};
    if (!text_is_empty(config.working_directory))
        record.working_directory = path_clean(runtime->arena, config.working_directory);

    struct store_draft draft = {.folder = -1};
    bool is_added = image_begin(runtime, &draft, err) == 0 &&
                    unpack_layers(layout, manifest, &config, &draft, err) == 0 &&
                    image_publish(runtime, &draft, id, record, err) == 0 &&
                    image_open(runtime, id, import->image, err) == 0;
    store_abandon(&draft);
    return is_added ? 0 : -1;
}

/* A layout that lies about its digest gets the image that really has it, or is refused. */
static int import_layout(struct import *import, int layout, struct error *err)
{
    struct layout_reader reader = {read_part, import->runtime->arena, &layout};
    struct image_manifest manifest;
    struct text document;
    if (manifest_find(&reader, import->reference, &manifest, err) < 0)
        return -1;
    int found = manifest.claimed_id ? find_or_lock(import, manifest.claimed_id, NULL, err) : false;
    if (found)
        return found < 0 ? -1 : 0;

    const char *id =
        read_part(&reader, manifest.config, &document, err) < 0 ? NULL : unpack_digest_of(&document, err);
    if (!id)
        return -1;
    if (manifest.claimed_id && !text_is(id, manifest.claimed_id))
        return error_set(err,
                         "its config does not have the digest that its manifest says; get the image again");
    if ((found = find_or_lock(import, id, NULL, err)))
        return found < 0 ? -1 : 0;
    return add_to_cache(import, layout, &manifest, &document, id, err);
}

/* The archive comes from `engine`, or else from `file`. It is first unpacked to a layout, which is dropped
 * again. */
static int import_archive(struct import *import, const char *key, const struct engine_image *engine, int file,
                          struct error *err)
{
    int result = find_or_lock(import, NULL, key, err);
    if (result)
        return result < 0 ? -1 : 0;

    uint64_t bytes = 0;
    struct store_draft draft = {.folder = -1};
    result = image_begin(import->runtime, &draft, err);
    auto_close int layout = openat(draft.folder, IMAGE_ROOT, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (result == 0)
        result = engine
                     ? engine_save_image(engine, layout, err)
                     : unpack_archive(
                           &(struct unpack_request){file, layout, "reading the archive", NULL, &bytes}, err);
    if (result == 0 && (result = import_layout(import, layout, err)) == 0)
        image_write_note(import->runtime, key, import->image->id);
    store_abandon(&draft);
    return result;
}

static int import_path(struct import *import, struct error *err)
{
    struct arena *arena = import->runtime->arena;
    struct stat status;
    const char *path = split_path(arena, import->name, &import->reference);
    auto_close int file = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (file < 0 || fstat(file, &status) < 0)
        return error_errno(err, "open it");
    if (S_ISDIR(status.st_mode))
        return import_layout(import, file, err);
    if (!S_ISREG(status.st_mode))
        return error_set(err, "it is neither a directory nor a regular file");

    /* Nobody can change a file and keep its ctime. */
    struct text key = text_new(arena);
    text_add_format(&key, "file-%" PRIx64 "-%" PRIx64 "-%" PRIx64 "-%" PRIx64 "-", (uint64_t)status.st_dev,
                    (uint64_t)status.st_ino, (uint64_t)status.st_size, file_change_time(&status));
    for (const char *byte = import->reference; byte && *byte; byte++)
        text_add_format(&key, strchr("/%", *byte) ? "%%%02x" : "%c", *byte);
    return import_archive(import, key.bytes, NULL, file, err);
}

static int import_from_engine(struct import *import, const char *search_path, struct error *err)
{
    struct arena *arena = import->runtime->arena;
    const struct string_entry *prefix = engine_prefixes;
    struct engine_image found;
    while (!text_after(import->name, prefix->key))
        prefix++;
    if (engine_find_image(arena, prefix->value, search_path, text_after(import->name, prefix->key), &found,
                          err) < 0)
        return -1;
    return import_archive(import, arena_format(arena, "%s-%s", found.engine, found.id), &found, -1, err);
}

int image_import(const struct runtime *runtime, const char *name, const char *search_path,
                 struct image *image, struct error *err)
{
    struct import import = {runtime, name, NULL, image, .lock = -1};
    int result = *name == '/' ? import_path(&import, err) : import_from_engine(&import, search_path, err);
    fd_close(&import.lock);
    /* It may quote the image's own text. */
    return result < 0 ? error_set(err, "%s",
                                  text_printable(runtime->arena, arena_string(runtime->arena, err->message)))
                      : 0;
}
