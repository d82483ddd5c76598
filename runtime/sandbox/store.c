#include "runtime/sandbox/store.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/random.h>
#include <unistd.h>

#include "libcontainer/disk/walk.h"
#include "runtime/plan/policy.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/path.h"

#define BLOCK_BYTES 512

const char *store_path(const struct runtime *runtime, const char *name)
{
    return path_from(runtime->arena, policy_sessions_path(runtime->arena, runtime->is_rootless), name);
}

static int list_entries(struct arena *arena, const char *store, bool hidden, struct strings *names,
                        struct error *err)
{
    auto_closedir DIR *listing = opendir(store);
    if (!listing)
        return errno == ENOENT ? 0 : error_errno(err, "open %s", store);
    for (struct dirent *entry; (entry = fd_list_next(listing));)
        if ((entry->d_name[0] == '.') == hidden)
            strings_add(arena, names, arena_string(arena, entry->d_name));
    strings_sort(names);
    return 0;
}

int store_list(struct arena *arena, const char *store, struct strings *names, struct error *err)
{
    return list_entries(arena, store, false, names, err);
}

int store_list_hidden(struct arena *arena, const char *store, struct strings *names, struct error *err)
{
    return list_entries(arena, store, true, names, err);
}

const char *store_random_digits(struct arena *arena, int count, struct error *err)
{
    uint64_t random;
    if (getrandom(&random, sizeof random, 0) == sizeof random)
        return arena_format(arena, "%0*" PRIx64, count, random >> (64 - 4 * count));
    error_record_errno(err, "getrandom");
    return NULL;
}

/* Whoever can write there chooses what a sandbox runs. Whoever can enter could run a setuid file. */
int store_check_private(const char *path, const struct stat *status, struct error *err)
{
    if (status->st_uid == geteuid() && !(status->st_mode & 077))
        return 0;
    return error_set(
        err, "others have access to %s; it must be owned by you, and closed to everyone else (chmod 700)",
        path);
}

/* Fails with -1 and errno, which is ENOENT also if it was renamed while we waited. */
static int lock(const char *path, int how)
{
    struct stat held, named;
    auto_close int folder = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0 || TEMP_FAILURE_RETRY(flock(folder, how)) < 0 || fstat(folder, &held) < 0 ||
        stat(path, &named) < 0)
        return -1;
    errno = ENOENT;
    return file_is_same(&held, &named) ? fd_take(&folder) : -1;
}

int store_hold(const char *path, struct error *err)
{
    struct stat status;
    auto_close int folder = lock(path, LOCK_SH);
    if (folder < 0 || fstat(folder, &status) < 0)
        return error_errno(err, "open %s", path);
    return store_check_private(path, &status, err) < 0 ? -1 : fd_take(&folder);
}

int store_begin(struct arena *arena, const char *store, struct store_draft *draft, struct error *err)
{
    auto_close int folder = folder_ensure(store, 0700, err);
    draft->folder = -1;
    /* Until it is held, store_collect can take it for what a kill has left. */
    while (folder >= 0 && draft->folder < 0) {
        if (!(draft->path = mkdtemp(arena_format(arena, "%s/.draft-XXXXXX", store))))
            return error_errno(err, "create a directory in %s", store);
        if ((draft->folder = store_hold(draft->path, err)) < 0 && err->code != ENOENT)
            return -1;
    }
    return folder < 0 ? -1 : 0;
}

int store_publish(struct arena *arena, struct store_draft *draft, const char *name, struct error *err)
{
    const char *store = path_parent(arena, draft->path), *path = path_from(arena, store, name);
    auto_close int folder = open(store, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 || syncfs(draft->folder) < 0)
        return error_errno(err, "write %s", draft->path);
    if (rename(draft->path, path) < 0)
        return error_code(err, errno == ENOTEMPTY ? EEXIST : errno, "create %s", path);
    draft->path = path;
    return fsync(folder) < 0 ? error_errno(err, "write %s", store) : 0;
}

struct versioned {
    uint32_t version;
};
static const struct shape versioned_shape =
    OBJECT_SHAPE(struct versioned, FIELD(struct versioned, version, "version",
                                         INTEGER(uint32_t, 1, UINT32_MAX), FIELD_REQUIRED));

int store_load_record(struct arena *arena, const char *file, const struct shape *shape, uint32_t newest,
                      void *record, struct error *err)
{
    struct versioned found = {0};
    if (file_refuse_pipe(AT_FDCWD, file, err) < 0 ||
        shape_load(arena, &versioned_shape, AT_FDCWD, file, &found, err) < 0)
        return -1;
    if (found.version > newest)
        return error_set(err, "%s has format version %u; use the agentrt that made it", file, found.version);
    return shape_load(arena, shape, AT_FDCWD, file, record, err);
}

static int erase(const char *path, struct error *err)
{
    auto_arena struct arena arena = {0};
    auto_close int store = open(path_parent(&arena, path), O_PATH | O_DIRECTORY | O_CLOEXEC);
    return folder_remove(store, path_last(path), err);
}

void store_abandon(struct store_draft *draft)
{
    if (draft->folder >= 0 && *path_last(draft->path) == '.')
        ignore_result(erase(draft->path, UNREAD_ERROR));
    fd_close(&draft->folder);
}

/* Returns whether it removed the tree. */
static int collect(const struct runtime *runtime, const char *store, const char *name,
                   store_find_used *find_used, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct runtime brief = *runtime;
    struct strings used = {0};
    struct stat status;
    const char *path = path_from(&arena, store, name);
    auto_close int folder = lock(path, LOCK_EX | LOCK_NB);
    if (folder < 0 || fstat(folder, &status) < 0)
        return false;
    if (*name == '.')
        return erase(path, err) < 0 ? -1 : true;

    brief.arena = &arena;
    if (find_used(&brief, &used, err) < 0)
        return -1;
    if (strings_contain(&used, name))
        return false;
    const char *hidden = arena_format(&arena, "%s/.removed-%" PRIu64, store, (uint64_t)status.st_ino);
    if (rename(path, hidden) < 0)
        return error_errno(err, "remove %s", path);
    return erase(hidden, err) < 0 ? -1 : true;
}

/* Returns whether it removed any, after which others may no longer be needed. */
static int collect_unused(const struct runtime *runtime, const char *store, store_find_used *find_used,
                          struct error *err)
{
    struct strings names = {0}, used = {0};
    bool has_removed = false;
    if (store_list(runtime->arena, store, &names, err) < 0 ||
        (names.count && find_used(runtime, &used, err) < 0))
        return -1;
    list_each (name, names) {
        int result = strings_contain(&used, *name) ? 0 : collect(runtime, store, *name, find_used, err);
        if (result < 0)
            return -1;
        has_removed = has_removed || result;
    }
    return has_removed;
}

int store_collect(const struct runtime *runtime, const char *store, store_find_used *find_used,
                  struct error *err)
{
    struct strings hidden = {0};
    if (store_list_hidden(runtime->arena, store, &hidden, err) < 0)
        return -1;
    list_each (name, hidden)
        if (collect(runtime, store, *name, find_used, err) < 0)
            return -1;
    int result = find_used != NULL;
    while (result > 0)
        result = collect_unused(runtime, store, find_used, err);
    return result;
}

uint64_t store_measure(const char *path)
{
    struct walk walk = {0};
    struct walk_entry entry;
    uint64_t bytes = 0;
    auto_close int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (walk_begin(&walk, folder); walk_next(&walk, &entry);) {
        uint64_t names = S_ISDIR(entry.status.st_mode) || !entry.status.st_nlink ? 1 : entry.status.st_nlink;
        bytes += (uint64_t)entry.status.st_blocks * BLOCK_BYTES / names;
    }
    walk_close(&walk);
    return bytes;
}
