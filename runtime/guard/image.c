#include "runtime/guard/image.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "runtime/plan/baseline.h"
#include "runtime/plan/harden.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/path.h"

#define MANIFEST_VERSION 1
#define MAX_LINKS 40

/* clang-format off */
#define T struct manifest
const struct shape manifest_shape = OBJECT_SHAPE(T,
    FIELD(T, version, "version", INTEGER(uint32_t, 1, MANIFEST_VERSION), FIELD_REQUIRED),
    FIELD(T, confinement, "confinement", &string_map_shape, FIELD_REQUIRED),
    FIELD(T, externals.streams, "streams", &strings_shape, 0),
    FIELD(T, externals.mounts, "mounts", &strings_shape, 0));
#undef T
/* clang-format on */

/* A name repeats where mounts are stacked. */
static void note(struct arena *arena, struct manifest *manifest, const char *name, const struct json *value)
{
    const char *earlier = string_map_get(&manifest->confinement, name);
    const char *text = value ? json_format(arena, value, JSON_ONE_LINE).bytes : "null";
    string_map_set(arena, &manifest->confinement, name,
                   earlier ? arena_format(arena, "%s,%s", earlier, text) : text);
}

static void note_members(struct arena *arena, struct manifest *manifest, const struct json *config,
                         const char *parent, const char *names)
{
    struct strings keys = strings_split(arena, names, ' ');
    list_each (key, keys)
        note(arena, manifest, arena_format(arena, "%s.%s", parent, *key),
             json_member(json_member(config, parent), *key));
}

/* Without their sources, which an engine puts elsewhere for each container, and in any order. */
static void note_mounts(struct arena *arena, struct manifest *manifest, const struct oci_config *config)
{
    list_each (mount, config->mounts) {
        struct oci_mount bare = *mount;
        bare.source = NULL;
        note(arena, manifest, arena_format(arena, "mounts[%s]", mount->destination),
             shape_encode(arena, &oci_mount_shape, &bare));
    }
}

struct manifest manifest_of(const struct plan *plan, const struct oci_config *config)
{
    struct arena *arena = plan->arena;
    struct manifest manifest = {.version = MANIFEST_VERSION};
    const struct json *tree = shape_encode(arena, &oci_config_shape, config);
    const struct seccomp_baseline *baseline = baseline_for(arena, &plan->saved);
    note(arena, &manifest, "isolation", json_string(arena, backend_of(&plan->saved.profile)->name));
    note(arena, &manifest, "init", json_boolean(arena, plan->saved.profile.init));
    note(arena, &manifest, "showDenials", json_boolean(arena, plan->saved.has_agent_folder));
    note(arena, &manifest, "seccomp exceptions",
         shape_encode(arena, &oci_seccomp_shape, &baseline->exceptions));
    note(arena, &manifest, "seccomp baseline", shape_encode(arena, &oci_seccomp_shape, &baseline->allowlist));
    note(arena, &manifest, "pinned paths", shape_encode(arena, &strings_shape, &plan->rootfs.pinned_paths));
    note_members(arena, &manifest, tree, "process",
                 "user capabilities noNewPrivileges rlimits apparmorProfile selinuxLabel terminal");
    note_members(arena, &manifest, tree, "root", "readonly");
    note_members(arena, &manifest, tree, "linux", "seccomp devices maskedPaths readonlyPaths mountLabel");
    note(arena, &manifest, "linux.resources.devices",
         json_member(json_member(json_member(tree, "linux"), "resources"), "devices"));
    note_mounts(arena, &manifest, config);
    return manifest;
}

static const char *first_missing(const struct manifest *from, const struct manifest *in)
{
    list_each (pair, from->confinement)
        if (!text_is(string_map_get(&in->confinement, pair->key), pair->value))
            return pair->key;
    return NULL;
}

void manifest_compare(struct plan *plan, const struct manifest *saved, const struct manifest *wanted)
{
    const char *name = first_missing(wanted, saved);
    if (name || (name = first_missing(saved, wanted)))
        plan_refuse(plan, "checkpoint", "--image-path",
                    "the checkpoint differs in \"%.200s\" from what the profile %s makes of this config; "
                    "restore with the config and profile that it was taken under",
                    name, plan->saved.profile_name);
}

static bool is_inside(const char *path, const char *folder)
{
    char resolved[PATH_MAX];
    return realpath(folder, resolved) && path_below(path, resolved);
}

static const char *mount_that_shows(struct arena *arena, const struct oci_config *config, const char *path)
{
    list_each (mount, config->mounts) {
        struct strings sources = mount_host_paths(arena, mount);
        list_each (source, sources)
            if (is_inside(path, *source))
                return mount->destination;
    }
    return is_inside(path, config->root.path) ? "/" : NULL;
}

static int check_unreachable(struct arena *arena, const struct oci_config *config, const char *path,
                             struct error *err)
{
    const char *shown = mount_that_shows(arena, config, path);
    return shown ? error_set(err, "the container can reach %s through its %s; choose a folder elsewhere",
                             path, shown)
                 : 0;
}

/* The path may not exist yet. A link that the workload can replace must not be followed. */
static int resolve(struct arena *arena, const struct oci_config *config, const char **path, struct error *err)
{
    char buffer[PATH_MAX] = "";
    if (**path != '/' && !getcwd(buffer, sizeof buffer))
        return error_errno(err, "find the working directory");
    const char *real = "/", *rest = arena_format(arena, "%s/%s", buffer, *path);
    for (int links = 0; *(rest += strspn(rest, "/"));) {
        size_t length = strcspn(rest, "/");
        const char *next = path_clean(arena, path_from(arena, real, arena_copy(arena, rest, length)));
        ssize_t size = readlink(next, buffer, sizeof buffer);
        rest += length;
        if (size <= 0) {
            real = next;
            continue;
        }
        if (check_unreachable(arena, config, next, err) < 0)
            return -1;
        if (++links > MAX_LINKS)
            return error_code(err, ELOOP, "open %s", *path);
        real = *buffer == '/' ? "/" : real;
        rest = arena_format(arena, "%.*s%s", (int)size, buffer, rest);
    }
    return check_unreachable(arena, config, *path = real, err);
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
    if (open_folder(arena, &checkpoint->image_path, is_new, config, &checkpoint->image, err) < 0)
        return error_context(err, "--image-path");
    if (!checkpoint->work_path)
        checkpoint->work_path = checkpoint->image_path;
    if (open_folder(arena, &checkpoint->work_path, true, config, &checkpoint->work, err) < 0)
        return error_context(err, "--work-path");
    return 0;
}

static bool is_log(const struct dirent *entry)
{
    return text_ends_with(entry->d_name, ".log");
}

int image_create(struct arena *arena, struct checkpoint *checkpoint, const struct oci_config *config,
                 struct error *err)
{
    if (open_folders(arena, checkpoint, true, config, err) < 0)
        return -1;
    /* Two at once would both find it empty, mix their files, and end both containers. */
    if (flock(checkpoint->image, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return error_set(err, "--image-path: another checkpoint is writing to %s; choose a new folder",
                         checkpoint->image_path);
    auto_closedir DIR *listing = fd_list(checkpoint->image, ".");
    if (!listing)
        return error_errno(err, "--image-path: list %s", checkpoint->image_path);
    for (const struct dirent *entry; (entry = fd_list_next(listing));)
        if (!is_log(entry) &&
            !text_is(path_from(arena, checkpoint->image_path, entry->d_name), checkpoint->work_path))
            return error_set(err, "--image-path: %s is not empty; choose a new folder",
                             checkpoint->image_path);
    /* It is about to hold all of the workload's memory. */
    return fchmod(checkpoint->image, 0700) < 0 ? error_errno(err, "chmod %s", checkpoint->image_path) : 0;
}

int image_open(struct arena *arena, struct checkpoint *checkpoint, const struct oci_config *config,
               struct manifest *manifest, struct error *err)
{
    if (open_folders(arena, checkpoint, false, config, err) < 0)
        return -1;
    if (shape_load(arena, &manifest_shape, checkpoint->image, MANIFEST_FILE, manifest, err) == 0)
        return 0;
    if (err->code == ENOENT)
        return error_set(err,
                         "--image-path: %s holds no finished checkpoint of agentrt's; name one that does",
                         checkpoint->image_path);
    return error_context(err, "--image-path: %s", checkpoint->image_path);
}

int image_describe(struct arena *arena, const struct checkpoint *checkpoint, const struct manifest *manifest,
                   struct error *err)
{
    struct text text = shape_format(arena, &manifest_shape, manifest, JSON_INDENTED);
    if (file_replace(checkpoint->image, MANIFEST_FILE, text.bytes, text.length, 0600, err) < 0)
        return error_context(err, "%s", checkpoint->image_path);
    return 0;
}

void image_discard(const struct checkpoint *checkpoint)
{
    struct error ignored; /* without a manifest, what is left cannot be restored */
    auto_closedir DIR *listing = fd_list(checkpoint->image, ".");
    for (const struct dirent *entry; listing && (entry = fd_list_next(listing));)
        if (!is_log(entry) && (entry->d_type != DT_DIR || text_is(entry->d_name, ENGINE_STATE)))
            ignore_result(folder_remove(checkpoint->image, entry->d_name, &ignored));
}
