#include "runtime/state/container.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <unistd.h>

#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/log.h"
#include "specs/base/path.h"

#define PLANNED_RECORD "planned.json"
#define SPARES ".spares" /* in the root: a copy of each planned record, in case its directory is lost */
#define SIGNPOSTS                                                                                            \
    USUAL_ROOT "/.elsewhere" /* a symlink from the id of each container in another root to that root */
#define CACHE ".cache"
#define EFFECTIVE_CONFIG "config.json"
#define ID_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_+-."

/* clang-format off */
#define T struct record
const struct shape record_shape = OBJECT_SHAPE(T,
    FIELD(T, version, "version", INTEGER(uint32_t, 1, RECORD_VERSION), FIELD_REQUIRED),
    FIELD(T, oci_version, "ociVersion", &string_shape, FIELD_REQUIRED),
    FIELD(T, bundle, "bundle", &string_shape, FIELD_REQUIRED),
    FIELD(T, rootfs, "rootfs", &string_shape, FIELD_REQUIRED),
    FIELD(T, created, "created", &string_shape, FIELD_REQUIRED),
    FIELD(T, annotations, "annotations", &string_map_shape, 0),
    FIELD(T, hooks, "hooks", &oci_hooks_shape, 0),
    FIELD(T, cgroup, "cgroup", &cgroup_shape, FIELD_REQUIRED),
    FIELD(T, rdt, "intelRdt", &rdt_shape, 0),
    FIELD(T, owns_pid_namespace, "ownsPidNamespace", &bool_shape, 0),
    FIELD(T, has_outer_root, "isCarried", &bool_shape, 0),
    FIELD(T, pid, "pid", INTEGER(int32_t, 0, INT32_MAX), 0),
    FIELD(T, start_time, "startTime", &uint64_shape, 0),
    FIELD(T, create_microseconds, "createUs", &uint64_shape, 0),
    FIELD(T, watched_cgroup, "watchedCgroup", &uint64_shape, 0),
    FIELD(T, boot_id, "bootId", &string_shape, 0));
/* clang-format on */

int container_name(const struct runtime *runtime, const char *id, struct container *container,
                   struct error *err)
{
    *container = (struct container){.runtime = runtime, .id = id, .folder = -1};
    /* Names that start with a dot are kept for the root's own folders, and cover "..". */
    if (!*id || *id == '.' || id[strspn(id, ID_CHARACTERS)] || strlen(id) > 200)
        return error_set(
            err,
            "invalid container id \"%.80s\": use up to 200 letters, digits and \"_+-.\", and no dot first",
            id);
    container->path = path_from(runtime->arena, runtime->root, id);
    return 0;
}

static int does_not_exist(const struct container *container, struct error *err)
{
    error_set(err, "container %s does not exist", container->id);
    err->code = ENOENT;
    return -1;
}

int container_lock(const struct container *container, struct error *err)
{
    struct stat status;
    if (TEMP_FAILURE_RETRY(flock(container->folder, LOCK_EX)) < 0 || fstat(container->folder, &status) < 0)
        return error_errno(err, "lock %s", container->path);
    return status.st_nlink == 0 ? does_not_exist(container, err) : 0;
}

void container_unlock(const struct container *container)
{
    flock(container->folder, LOCK_UN);
}

void container_close(struct container *container)
{
    fd_close(&container->folder);
}

static int already_exists(const struct container *container, struct error *err)
{
    return error_set(err, "container %s already exists; delete it or choose another id", container->id);
}

/* Whoever can write to the root can plant a record, and so choose what we kill and which hooks we run. */
static int check_trusted(int folder, const char *path, struct error *err)
{
    struct stat status;
    if (fstat(folder, &status) < 0 || (status.st_uid != geteuid() && status.st_uid != 0))
        return error_set(err, "%s belongs to another user; choose a --root of your own", path);
    return 0;
}

static const char *spares_path(const struct container *container)
{
    return path_from(container->runtime->arena, container->runtime->root, SPARES);
}

/* Checked like a container's folder: the root may be one in which anyone can make new names. */
static int open_spares(const struct container *container, struct error *err)
{
    const char *path = spares_path(container);
    auto_close int spares = open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (spares < 0)
        return error_errno(err, "open %s", path);
    return check_trusted(spares, path, err) < 0 ? -1 : fd_take(&spares);
}

static bool has_spare(const struct container *container)
{
    struct error ignored;
    auto_close int spares = open_spares(container, &ignored);
    return spares >= 0 && faccessat(spares, container->id, F_OK, 0) == 0;
}

int container_check_unused(const struct container *container, struct error *err)
{
    if (access(container->path, F_OK) == 0)
        return already_exists(container, err);
    /* A new record would replace the only one that finds its processes. */
    if (has_spare(container))
        return error_set(
            err,
            "container %s already exists, but has lost its state folder; remove it with \"delete --force\"",
            container->id);
    return 0;
}

int container_claim(struct container *container, struct error *err)
{
    auto_close int root = folder_ensure(container->runtime->root, 0700, err);
    if (root < 0)
        return error_context(err, "--root");
    if (check_trusted(root, container->runtime->root, err) < 0)
        return -1;
    if (mkdirat(root, container->id, 0700) < 0)
        return errno == EEXIST ? already_exists(container, err)
                               : error_errno(err, "create %s", container->path);
    container->folder = openat(root, container->id, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (container->folder < 0)
        return error_errno(err, "open %s", container->path);

    /* Between mkdir and the lock, a delete and another create may have had their turns. */
    int result = container_lock(container, err);
    if (result == 0 && faccessat(container->folder, PLANNED_RECORD, F_OK, 0) == 0)
        result = already_exists(container, err);
    if (result < 0)
        container_close(container);
    return result;
}

static int load_record(struct container *container, int folder, const char *name, struct error *err)
{
    struct record record = {0};
    if (shape_load(container->runtime->arena, &record_shape, folder, name, &record, err) < 0)
        return -1;
    container->record = record;
    return 0;
}

int container_open(const struct runtime *runtime, const char *id, enum container_access access,
                   struct container *container, struct error *err)
{
    if (container_name(runtime, id, container, err) < 0)
        return -1;
    /* If that fails, so does the rest. */
    if (access == CONTAINER_SALVAGE && has_spare(container))
        mkdir(container->path, 0700);
    container->folder = open(container->path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (container->folder < 0)
        return errno == ENOENT ? does_not_exist(container, err)
                               : error_errno(err, "open %s", container->path);
    if (check_trusted(container->folder, container->path, err) < 0 ||
        (access != CONTAINER_READ && container_lock(container, err) < 0))
        return -1;

    if (load_record(container, container->folder, FINAL_RECORD, err) == 0)
        return 0;
    bool is_damaged = err->code != ENOENT;
    if (is_damaged && access != CONTAINER_SALVAGE)
        return error_set(err,
                         "the state of container %s is damaged (%.600s); remove it with \"delete --force\"",
                         id, arena_string(runtime->arena, err->message));
    if (load_record(container, container->folder, PLANNED_RECORD, err) == 0)
        return 0;
    if (access != CONTAINER_SALVAGE)
        return err->code == ENOENT ? does_not_exist(container, err)
                                   : error_context(err, "%s", container->path);
    is_damaged = is_damaged || err->code != ENOENT;
    auto_close int spares = open_spares(container, err);
    if (spares >= 0 && load_record(container, spares, id, err) == 0)
        return 0;
    if (is_damaged)
        return error_set(
            err,
            "the records in %s are damaged, so its processes cannot be found; end them, then remove that folder",
            container->path);
    return 0; /* create died before it had made anything */
}

int container_ids(const struct runtime *runtime, struct strings *ids, struct error *err)
{
    auto_closedir DIR *listing = opendir(runtime->root);
    if (!listing)
        return errno == ENOENT ? 0 : error_errno(err, "open %s", runtime->root);
    for (struct dirent *entry; (entry = fd_list_next(listing));)
        if (entry->d_name[0] != '.' && entry->d_type != DT_REG)
            strings_add(runtime->arena, ids, arena_string(runtime->arena, entry->d_name));
    strings_sort(ids);
    return 0;
}

int container_join_socket(const struct container *container, const char *name)
{
    struct arena *arena = container->runtime->arena;
    struct strings ids = {0};
    struct error ignored;
    ignore_result(container_ids(container->runtime, &ids, &ignored)); /* with no list, there is no socket */
    list_each (id, ids) {
        const char *owner = path_from(arena, container->runtime->root, *id),
                   *path = path_from(arena, owner, name);
        auto_close int socket = fd_connect(path, SOCK_SEQPACKET, &ignored);
        auto_close int folder = socket < 0 ? -1 : open(owner, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (folder < 0 || check_trusted(folder, owner, &ignored) < 0)
            continue;
        if (text_is(*id, container->id))
            return fd_take(&socket);
        unlinkat(container->folder, name, 0);
        if (linkat(AT_FDCWD, path, container->folder, name, 0) == 0)
            return fd_take(&socket);
    }
    return -1;
}

static const char *signpost_of(const struct container *container)
{
    return path_from(container->runtime->arena, SIGNPOSTS, container->id);
}

/* Only a convenience, so it may fail, as it does without root or if another root has that id. */
static void add_signpost(const struct container *container)
{
    struct error ignored;
    const char *root = container->runtime->root;
    if (container->runtime->is_rootless || text_is(root, USUAL_ROOT) ||
        symlink(root, signpost_of(container)) == 0)
        return;
    auto_close int signposts = folder_ensure(SIGNPOSTS, 0700, &ignored);
    ignore_result(symlinkat(root, signposts, container->id));
}

struct string_map container_all(const struct runtime *runtime)
{
    const char *roots[] = {runtime->root, SIGNPOSTS};
    struct string_map all = {0};
    array_each (root, roots) {
        struct strings ids = {0};
        ignore_result(
            container_ids(&(struct runtime){.arena = runtime->arena, .root = *root}, &ids, UNREAD_ERROR));
        list_each (id, ids) {
            const char *place =
                root == roots ? *root
                              : fd_read_link(runtime->arena, AT_FDCWD, path_from(runtime->arena, *root, *id));
            if (place && !string_map_get(&all, *id))
                string_map_set(runtime->arena, &all, *id, place);
        }
    }
    return all;
}

const char *container_search(const struct runtime *runtime, const char **id)
{
    const char *prefix = *id, *found = NULL;
    struct string_map all = container_all(runtime);
    list_each (entry, all) {
        if (!text_after(entry->key, prefix))
            continue;
        if (found)
            return NULL;
        *id = entry->key;
        found = entry->value;
    }
    return found;
}

int container_store(const struct container *container, const char *name, const struct shape *shape,
                    const void *value, struct error *err)
{
    struct arena *arena = container->runtime->arena;
    struct text text = shape_format(arena, shape, value, JSON_ONE_LINE);
    if (file_replace(container->folder, name, text.bytes, text.length, 0600, err) < 0)
        return error_context(err, "%s", container->path);
    return 0;
}

int container_fetch(const struct container *container, const char *name, const struct shape *shape,
                    void *value, struct error *err)
{
    return shape_load(container->runtime->arena, shape, container->folder, name, value, err);
}

int container_save(struct container *container, struct error *err)
{
    struct record *record = &container->record;
    record->version = RECORD_VERSION;
    if (record->pid)
        return container_store(container, FINAL_RECORD, &record_shape, record, err);
    struct arena *arena = container->runtime->arena;
    struct text text = shape_format(arena, &record_shape, record, JSON_ONE_LINE);
    if (file_replace(container->folder, PLANNED_RECORD, text.bytes, text.length, 0600, err) < 0)
        return error_context(err, "%s", container->path);
    add_signpost(container);
    /* In place, so that a kill leaves no draft outside the folder. */
    mkdirat(container->folder, "../" SPARES, 0700);
    auto_close int spares = open_spares(container, err);
    if (spares < 0)
        return -1;
    auto_close int spare =
        openat(spares, container->id, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (spare < 0 || fd_write_all(spare, text.bytes, text.length) < 0)
        return error_errno(err, "write %s/%s", spares_path(container), container->id);
    return 0;
}

int container_remove(const struct container *container, struct error *err)
{
    auto_close int root = open(container->runtime->root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (root < 0)
        return error_errno(err, "%s", container->runtime->root);
    auto_close int spares = open_spares(container, err);
    if (spares >= 0 && unlinkat(spares, container->id, 0) < 0 && errno != ENOENT)
        return error_errno(err, "%s", spares_path(container));
    if (text_is(fd_read_link(container->runtime->arena, AT_FDCWD, signpost_of(container)),
                container->runtime->root))
        unlink(signpost_of(container));
    return folder_remove(root, container->id, err);
}

int container_save_config(const struct container *container, const struct oci_config *config,
                          struct error *err)
{
    return container_store(container, EFFECTIVE_CONFIG, &oci_config_shape, config, err);
}

int container_load_config(const struct container *container, struct oci_config *config, struct error *err)
{
    *config = (struct oci_config){0};
    if (container_fetch(container, EFFECTIVE_CONFIG, &oci_config_shape, config, err) < 0)
        return error_context(err, "%s", container->path);
    return 0;
}

/* Never through a symlink, by which another user of a shared root could choose one of our directories. */
int container_open_cache(const struct runtime *runtime)
{
    const char *path = path_from(runtime->arena, runtime->root, CACHE);
    const int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    int cache = open(path, flags);
    auto_close int made = cache < 0 && errno == ENOENT ? folder_ensure(path, 0700, UNREAD_ERROR) : -1;
    if (made >= 0)
        cache = open(path, flags);
    if (cache < 0)
        log_debug("no cache: %s: %s", path, strerror(errno));
    return cache;
}
