#include "runtime/state/workspaces.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#include "runtime/state/user_files.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/path.h"

#define HELD_SECONDS (30 * 24 * 3600)
#define LEFTOVERS_SECONDS 3600
#define DISCARDED ".discarded"
#define LEFTOVERS_VERSION 1
#define LEFTOVERS_SUFFIX ".leftovers.json"

/* clang-format off */
#define T struct private_copy
static const struct shape copy = OBJECT_SHAPE(T,
    FIELD(T, kind, "kind", ENUM_OF(COPY_KINDS), FIELD_REQUIRED),
    FIELD(T, path, "path", &string_shape, FIELD_REQUIRED),
    FIELD(T, name, "name", &string_shape, FIELD_REQUIRED),
    FIELD(T, content, "content", &string_shape, 0));
#undef T

#define T struct known_file
static const struct shape known = OBJECT_SHAPE(T,
    FIELD(T, path, "path", &string_shape, FIELD_REQUIRED),
    FIELD(T, inode, "inode", &uint64_shape, FIELD_REQUIRED));
#undef T

#define T struct workspace
static const struct shape workspace_shape = OBJECT_SHAPE(T,
    FIELD(T, path, "path", &string_shape, FIELD_REQUIRED),
    FIELD(T, destination, "destination", &string_shape, FIELD_REQUIRED),
    FIELD(T, inode, "inode", &uint64_shape, FIELD_REQUIRED),
    FIELD(T, mode, "mode", &uint32_shape, FIELD_REQUIRED),
    FIELD(T, depth, "depth", ENUM_OF(SEARCH_DEPTHS), FIELD_REQUIRED),
    FIELD(T, is_reviewed, "isReviewed", &bool_shape, 0),
    FIELD(T, copies, "copies", ARRAY_OF(&copy), 0),
    FIELD(T, known, "known", ARRAY_OF(&known), 0),
    FIELD(T, read_only, "readOnly", &strings_shape, 0),
    FIELD(T, unprotected, "unprotected", ARRAY_OF(&known), 0),
    FIELD(T, gaps, "gaps", &strings_shape, 0),
    FIELD(T, git_index, "gitIndex", &string_shape, 0));
#undef T

#define T struct workspaces
const struct shape workspaces_shape = OBJECT_SHAPE(T,
    FIELD(T, version, "version", INTEGER(uint32_t, 1, WORKSPACES_VERSION), FIELD_REQUIRED),
    FIELD(T, all, "workspaces", ARRAY_OF(&workspace_shape), FIELD_REQUIRED));
#undef T

#define T struct leftover
static const struct shape leftover_shape = OBJECT_SHAPE(T,
    FIELD(T, path, "path", &string_shape, FIELD_REQUIRED),
    FIELD(T, changed, "changed", &uint64_shape, FIELD_REQUIRED));
#undef T

#define T struct leftovers
static const struct shape leftovers_shape = OBJECT_SHAPE(T,
    FIELD(T, version, "version", INTEGER(uint32_t, 1, LEFTOVERS_VERSION), FIELD_REQUIRED),
    FIELD(T, workspace, "workspace", &string_shape, FIELD_REQUIRED),
    FIELD(T, all, "leftovers", ARRAY_OF(&leftover_shape), FIELD_REQUIRED));
#undef T
/* clang-format on */

const char *workspaces_store(struct arena *arena, bool is_rootless)
{
    return is_rootless ? user_file(arena, "XDG_STATE_HOME", ".local/state", "workspaces")
                       : "/var/lib/agentrt/workspaces";
}

/*
 * A new directory at the same path, such as the next job's checkout, is another workspace. The hash
 * need not resist an attacker, since a workload chooses none of its input.
 */
const char *workspace_held_path(struct arena *arena, bool is_rootless, const char *workspace)
{
    struct statx status = {0};
    statx(AT_FDCWD, workspace, 0, STATX_INO | STATX_BTIME, &status);
    const char *identity = arena_format(arena, "%s %llu %lld.%u", workspace, status.stx_ino,
                                        status.stx_btime.tv_sec, status.stx_btime.tv_nsec);
    return arena_format(arena, "%s/%016" PRIx64, workspaces_store(arena, is_rootless), text_hash(identity));
}

static const char *leftovers_path(struct arena *arena, bool is_rootless, const char *workspace)
{
    return arena_format(arena, "%s" LEFTOVERS_SUFFIX, workspace_held_path(arena, is_rootless, workspace));
}

struct leftovers leftovers_load(struct arena *arena, bool is_rootless, const char *workspace)
{
    struct leftovers loaded = {0};
    const char *path = leftovers_path(arena, is_rootless, workspace);
    bool is_valid = file_refuse_pipe(AT_FDCWD, path, UNREAD_ERROR) == 0 &&
                    shape_load(arena, &leftovers_shape, AT_FDCWD, path, &loaded, UNREAD_ERROR) == 0 &&
                    text_is(loaded.workspace, workspace);
    return is_valid ? loaded : (struct leftovers){LEFTOVERS_VERSION, workspace, .all = {0}};
}

/* Held changes wait a while, since a disk may only be unplugged. Both kinds of record name their workspace.
 */
void workspaces_tidy_store(bool is_rootless)
{
    auto_arena struct arena outer = {0};
    auto_closedir DIR *listing = fd_list(AT_FDCWD, workspaces_store(&outer, is_rootless));
    if (listing)
        ignore_result(folder_remove(dirfd(listing), DISCARDED, UNREAD_ERROR));
    for (struct dirent *entry; listing && (entry = fd_list_next(listing));) {
        auto_arena struct arena arena = {0};
        const char *name = entry->d_name, *workspace;
        bool is_held = !text_ends_with(name, LEFTOVERS_SUFFIX);
        const char *record = is_held ? path_from(&arena, name, "review.json") : name;
        struct stat status;
        struct text text;
        struct json *json;
        if (fstatat(dirfd(listing), record, &status, 0) < 0 || !S_ISREG(status.st_mode) ||
            time(NULL) - status.st_mtime < (is_held ? HELD_SECONDS : LEFTOVERS_SECONDS) ||
            file_read(&arena, dirfd(listing), record, JSON_MAX_BYTES, &text, UNREAD_ERROR) < 0 ||
            json_parse(&arena, &text, JSON_STANDARD, &json, UNREAD_ERROR) < 0 ||
            !(workspace = json_member_string(json, "workspace")) ||
            text_after(name, path_last(workspace_held_path(&arena, is_rootless, workspace))))
            continue;
        ignore_result(folder_remove(dirfd(listing), name, UNREAD_ERROR));
    }
}

/* They lose their name first, so that a kill cannot leave some of them to be applied. */
int workspaces_discard_held(const char *path, struct error *err)
{
    auto_close int held = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    auto_close int store = held < 0 ? -1 : openat(held, "..", O_RDONLY | O_CLOEXEC);
    if (store < 0 || flock(held, LOCK_EX) < 0 || flock(store, LOCK_EX) < 0)
        return error_errno(err, "lock %s", path);
    if (folder_remove(store, DISCARDED, err) < 0)
        return -1;
    if (renameat(store, path_last(path), store, DISCARDED) < 0)
        return error_errno(err, "remove %s", path);
    return folder_remove(store, DISCARDED, err);
}

int leftovers_save(struct arena *arena, bool is_rootless, const struct leftovers *leftovers,
                   struct error *err)
{
    struct text json = shape_format(arena, &leftovers_shape, leftovers, JSON_INDENTED);
    auto_close int store = folder_ensure(workspaces_store(arena, is_rootless), 0700, err);
    if (store < 0)
        return -1;
    flock(store, LOCK_EX);
    workspaces_tidy_store(is_rootless);
    const char *name = path_last(leftovers_path(arena, is_rootless, leftovers->workspace));
    if (leftovers->all.count)
        return file_replace(store, name, json.bytes, json.length, 0600, err);
    unlinkat(store, name, 0);
    return 0;
}

bool leftovers_have(const struct leftovers *leftovers, const struct leftover *leftover)
{
    for (size_t i = 0; leftovers && leftover->changed && i < leftovers->all.count; i++)
        if (leftovers->all.items[i].changed == leftover->changed &&
            text_is(leftovers->all.items[i].path, leftover->path))
            return true;
    return false;
}
