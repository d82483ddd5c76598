/* A checkpoint's directory: opening it safely, and its manifest. */
#include <errno.h>
#include <sys/file.h>
#include <unistd.h>

#include "runtime/checkpoint/checkpoint.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/path.h"

/* clang-format off */
#define T struct manifest
const struct shape manifest_shape = OBJECT_SHAPE(T,
    FIELD(T, version, "version", INTEGER(uint32_t, 1, MANIFEST_VERSION), FIELD_REQUIRED),
    FIELD(T, confinement, "confinement", &string_map_shape, FIELD_REQUIRED),
    FIELD(T, externals.streams, "streams", &strings_shape, 0),
    FIELD(T, externals.mounts, "mounts", &strings_shape, 0));
#undef T
/* clang-format on */

static bool is_inside(struct arena *arena, const char *path, const char *folder)
{
    const char *real = file_real_path(arena, folder);
    return real && path_below(path, real);
}

static const char *mount_that_shows(struct arena *arena, const struct oci_config *config, const char *path)
{
    list_each (mount, config->mounts) {
        struct strings sources = mount_host_paths(arena, mount);
        list_each (source, sources)
            if (is_inside(arena, path, *source))
                return mount->destination;
    }
    return is_inside(arena, path, config->root.path) ? "/" : NULL;
}

/*
 * The container must reach neither the directory, which need not exist yet, nor a symlink on the way to it.
 */
static int resolve(struct arena *arena, const struct oci_config *config, const char **path, struct error *err)
{
    struct strings way = {0};
    const char *shown, *real = file_resolve(arena, *path, &way);
    if (**path != '/' && !file_real_path(arena, "."))
        return error_errno(err, "find the working directory");
    if (way.count == FILE_MAX_LINKS)
        return error_code(err, ELOOP, "open %s", *path);
    strings_add(arena, &way, *path = real);
    list_each (place, way)
        if ((shown = mount_that_shows(arena, config, *place)))
            return error_set(err, "the container can reach %s through its %s; choose a folder elsewhere",
                             *place, shown);
    return 0;
}

static int open_folder(struct arena *arena, const char **path, bool make, const struct oci_config *config,
                       int *folder, struct error *err)
{
    struct stat status;
    if (text_is_empty(*path))
        return error_set(err, "empty; name a folder");
    if (resolve(arena, config, path, err) < 0)
        return -1;
    const char *real = *path;
    *folder = make ? folder_ensure(real, 0700, err) : open(real, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (*folder < 0 && make)
        return -1;
    if (*folder < 0 || fstat(*folder, &status) < 0)
        return error_errno(err, "open %s", real);
    if (status.st_uid != geteuid() || status.st_mode & (S_IWGRP | S_IWOTH))
        return error_set(err, "another user can write to %s; choose a folder that is yours alone", real);
    return 0;
}

static int open_folders(struct arena *arena, struct checkpoint *checkpoint, bool is_new,
                        const struct oci_config *config, struct error *err)
{
    if (open_folder(arena, &checkpoint->path, is_new, config, &checkpoint->directory, err) < 0)
        return error_context(err, "--image-path");
    if (!checkpoint->work_path)
        checkpoint->work_path = checkpoint->path;
    if (open_folder(arena, &checkpoint->work_path, true, config, &checkpoint->work, err) < 0)
        return error_context(err, "--work-path");
    return 0;
}

static bool is_log(const struct dirent *entry)
{
    return text_ends_with(entry->d_name, ".log");
}

int checkpoint_create(struct arena *arena, struct checkpoint *checkpoint, const struct oci_config *config,
                      struct error *err)
{
    if (open_folders(arena, checkpoint, true, config, err) < 0)
        return -1;
    /* Without a lock, two checkpoints could both find it empty, mix their files, and end both containers. */
    if (flock(checkpoint->directory, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return error_set(err, "--image-path: another checkpoint is writing to %s; choose a new folder",
                         checkpoint->path);
    auto_closedir DIR *listing = fd_list(checkpoint->directory, ".");
    if (!listing)
        return error_errno(err, "--image-path: list %s", checkpoint->path);
    for (const struct dirent *entry; (entry = fd_list_next(listing));)
        if (!is_log(entry) &&
            !text_is(path_from(arena, checkpoint->path, entry->d_name), checkpoint->work_path))
            return error_set(err, "--image-path: %s is not empty; choose a new folder", checkpoint->path);
    /* It is about to hold all of the workload's memory. */
    return fchmod(checkpoint->directory, 0700) < 0 ? error_errno(err, "chmod %s", checkpoint->path) : 0;
}

int checkpoint_open(struct arena *arena, struct checkpoint *checkpoint, const struct oci_config *config,
                    struct manifest *manifest, struct error *err)
{
    if (open_folders(arena, checkpoint, false, config, err) < 0)
        return -1;
    if (shape_load(arena, &manifest_shape, checkpoint->directory, MANIFEST_FILE, manifest, err) == 0)
        return 0;
    if (err->code == ENOENT)
        return error_set(err,
                         "--image-path: %s holds no finished checkpoint of agentrt's; name one that does",
                         checkpoint->path);
    return error_context(err, "--image-path: %s", checkpoint->path);
}

int checkpoint_write_manifest(struct arena *arena, const struct checkpoint *checkpoint,
                              const struct manifest *manifest, struct error *err)
{
    struct text text = shape_format(arena, &manifest_shape, manifest, JSON_INDENTED);
    if (file_replace(checkpoint->directory, MANIFEST_FILE, text.bytes, text.length, 0600, err) < 0)
        return error_context(err, "%s", checkpoint->path);
    return 0;
}

void checkpoint_discard(const struct checkpoint *checkpoint)
{
    auto_closedir DIR *listing = fd_list(checkpoint->directory, ".");
    for (const struct dirent *entry; listing && (entry = fd_list_next(listing));)
        if (!is_log(entry) && (entry->d_type != DT_DIR || text_is(entry->d_name, TIER_STATE)))
            ignore_result(folder_remove(checkpoint->directory, entry->d_name, UNREAD_ERROR));
}
