/* Looks for what a workload has added to a workspace, since only files that exist can be protected. */
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "libcontainer/rootfs/resolve.h"
#include "runtime/git/settings.h"
#include "runtime/plan/git_layout.h"
#include "runtime/plan/host_paths.h"
#include "runtime/plan/survey.h"
#include "runtime/plan/tree_walk.h"
#include "runtime/workspace/aftermath.h"
#include "runtime/workspace/copies.h"
#include "specs/base/clock.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/path.h"
#include "specs/rule_names.h"

#define MOST_REPORTS 32
#define NO_TIME "there was no time to read it"

static const struct known_file *known_file(const struct known_files *files, const char *path)
{
    list_each (known, *files)
        if (text_is(known->path, path))
            return known;
    return NULL;
}

static const char *on_host(const struct aftermath *aftermath, const char *path)
{
    return path_from(aftermath->container->runtime->arena, aftermath->workspace->path, path);
}

/* The settings that the config had at the start, if it was there. */
static struct git_settings settings_before(struct arena *arena, const struct aftermath *aftermath,
                                           const char *path)
{
    struct git_settings settings = {0};
    struct text config;
    list_each (copy, aftermath->workspace->copies)
        if (copy->kind == COPY_CONFIG && text_is(copy->path, path) &&
            file_read(arena, aftermath->container->folder, copy_original(arena, copy), SIZE_MAX, &config,
                      UNREAD_ERROR) == 0)
            ignore_result(git_config_list(&config, &settings, UNREAD_ERROR));
    return settings;
}

static bool is_ordinary(const struct aftermath *aftermath, const char *config,
                        const struct git_setting *setting)
{
    auto_arena struct arena arena = {0};
    if (!text_is(setting->key, "core.worktree"))
        return git_setting_is_ordinary(setting);
    /* Every submodule has this one. It says where a checkout on the host would write. */
    const char *checkout = path_from(&arena, path_parent(&arena, config), setting->value);
    return path_below(file_resolve(&arena, checkout, &(struct strings){0}), aftermath->workspace->path) !=
           NULL;
}

/* The keys that are new in a config and are not ordinary, or NULL. */
static const char *unusual_settings(const struct aftermath *aftermath, const char *path)
{
    auto_arena struct arena scratch = {0};
    struct arena *arena = &scratch;
    const char *file = on_host(aftermath, path);
    struct text config;
    struct git_settings settings = {0};
    /* We report its keys, so a symlink that another container swaps in must not lead out of the workspace. */
    if (root_read(arena, aftermath->top, path, GIT_CONFIG_MAX_BYTES, &config, UNREAD_ERROR) < 0)
        return "it cannot be read";
    /* Only a URL or core.worktree can make a plain config do harm. */
    if (git_config_is_plain(&config) && !strpbrk(config.bytes, "\\\"") && !strstr(config.bytes, "::") &&
        !strstr(config.bytes, "worktree"))
        return NULL;
    if (git_config_list(&config, &settings, UNREAD_ERROR) < 0)
        return "Git cannot read it";

    struct git_settings before = settings_before(arena, aftermath, path);
    struct strings keys = {0};
    list_each (setting, settings) {
        if (clock_milliseconds() > aftermath->deadline)
            return NO_TIME;
        bool is_known = keys.count == MOST_REPORTS || is_ordinary(aftermath, file, setting);
        for (size_t i = 0; !is_known && i < before.count; i++)
            is_known =
                text_is(before.items[i].key, setting->key) && text_is(before.items[i].value, setting->value);
        if (!is_known)
            strings_add_once(arena, &keys, setting->key);
    }
    return keys.count ? strings_join(aftermath->container->runtime->arena, &keys, ", ") : NULL;
}

static const char *real_hooks(const struct aftermath *aftermath, const char *path)
{
    struct arena *arena = aftermath->container->runtime->arena;
    struct strings names = {0};
    auto_close int directory = tree_open(aftermath->top, path);
    auto_closedir DIR *listing = fd_list(directory, ".");
    if (!listing)
        return errno == EACCES ? "it cannot be read" : NULL;
    for (struct dirent *entry; names.count < MOST_REPORTS && (entry = fd_list_next(listing));)
        if (!text_ends_with(entry->d_name, ".sample"))
            strings_add(arena, &names, arena_string(arena, entry->d_name));
    return names.count ? strings_join(arena, &names, ", ") : NULL;
}

/* The text is compared, and not where it leads. With any other name in it, a symlink could change that later.
 */
static bool is_usual_commondir(const struct aftermath *aftermath, const struct protected_files *found,
                               const char *path)
{
    struct arena *arena = aftermath->container->runtime->arena;
    const char *registration = path_parent(arena, path);
    const struct protected_file *above = protected_find(found, registration);
    return above && above->kind == PROTECTED_WORKTREE &&
           text_is(git_read_pointer(arena, on_host(aftermath, path), ""),
                   path_from(arena, on_host(aftermath, registration), "../.."));
}

/* Outside the registration of a worktree, such a file swaps the config and hooks. */
static void disarm_commondir(const struct aftermath *aftermath, const char *path)
{
    struct arena *arena = aftermath->container->runtime->arena;
    const char *aside = arena_format(arena, "commondir.planted-%" PRIu64, file_nanoseconds(aftermath->began));
    struct stat status;
    auto_close int directory = tree_open(aftermath->top, path_parent(arena, path));
    if (directory >= 0 && fstat(directory, &status) == 0 && (status.st_mode & S_IRWXU) != S_IRWXU)
        chmod(arena_format(arena, "/proc/self/fd/%d", directory), (status.st_mode & ALLPERMS) | S_IRWXU);
    /* The workload could have made a directory of that name, but not of every longer one. */
    int result = renameat2(directory, "commondir", directory, aside, RENAME_NOREPLACE);
    while (result < 0 && errno == EEXIST)
        result = renameat2(directory, "commondir", directory, aside = arena_format(arena, "%s_", aside),
                           RENAME_NOREPLACE);
    if (result == 0 || unlinkat(directory, "commondir", 0) == 0)
        aftermath_report(aftermath, RULE_COMMONDIR, path, NULL);
    else
        aftermath_report(aftermath, RULE_NEW_FILE, path, "it makes Git use another config; remove it");
}

/* Why the host would act on a new file: "" if its name says it all, and NULL if it would not. */
static const char *danger_of(const struct aftermath *aftermath, const struct protected_files *found,
                             const struct protected_file *file)
{
    struct arena *arena = aftermath->container->runtime->arena;
    const char *path = on_host(aftermath, file->path);
    switch (file->kind) {
    case PROTECTED_MISSING:
    case PROTECTED_WORKTREE:
        return NULL;
    case PROTECTED_CONFIG:
        return clock_milliseconds() > aftermath->deadline ? NO_TIME : unusual_settings(aftermath, file->path);
    case PROTECTED_HOOKS:
        return real_hooks(aftermath, file->path);
    case PROTECTED_GIT_FILE:
        /* A repository in this workspace, or its own, is judged by its config and hooks. */
        return !file->has_target || path_below(file->target, aftermath->workspace->path) ||
                       git_directory_of(arena, path_parent(arena, path))
                   ? NULL
                   : file->target;
    case PROTECTED_COMMONDIR:
        return is_usual_commondir(aftermath, found, file->path) ? NULL : "";
    case PROTECTED_READ_ONLY:
        return S_ISDIR(file->status.st_mode) ? "it is closed, so it could not be searched" : "";
    default:
        return "";
    }
}

/* A file system soon gives a removed file's inode number to a new one, so that alone does not tell. */
static bool is_still_protected(const struct aftermath *aftermath, const struct protected_file *file)
{
    const struct known_file *known = known_file(&aftermath->workspace->known, file->path);
    struct statx status = {0};
    statx(aftermath->top, file->path, AT_SYMLINK_NOFOLLOW, STATX_BTIME, &status);
    struct timespec born = {status.stx_btime.tv_sec, status.stx_btime.tv_nsec};
    uint64_t since = file->kind == PROTECTED_CONFIG ? file->changed : file_nanoseconds(born);
    return known && known->inode == file->status.st_ino && since <= file_nanoseconds(aftermath->began);
}

/* What an earlier run left was reported then. It counts again if it has been changed, or swapped for another.
 */
static bool was_there(const struct aftermath *aftermath, const struct protected_file *file)
{
    const struct known_file *known = known_file(&aftermath->workspace->unprotected, file->path);
    uint64_t began = file_nanoseconds(aftermath->began);
    return known && known->inode == file->status.st_ino && file->changed < began &&
           file_change_time(&file->status) < began;
}

static void report_new_files(const struct aftermath *aftermath, const struct protected_files *found)
{
    struct arena *arena = aftermath->container->runtime->arena;
    size_t reports = 0;
    list_each (path, found->commondirs)
        disarm_commondir(aftermath, *path);
    list_each (file, found->files) {
        if (strings_contain(&found->commondirs, file->path))
            continue;
        const char *danger = was_there(aftermath, file) || is_still_protected(aftermath, file)
                                 ? NULL
                                 : danger_of(aftermath, found, file);
        if (danger && reports++ < MOST_REPORTS)
            aftermath_report(aftermath, RULE_NEW_FILE, file->path, *danger ? danger : NULL);
    }
    if (reports > MOST_REPORTS)
        aftermath_report(aftermath, RULE_NOT_SEARCHED, ".",
                         arena_format(arena, "it has %zu more new files that the host would act on",
                                      reports - MOST_REPORTS));
    list_each (gap, found->gaps)
        if (!strings_contain(&aftermath->workspace->gaps, *gap))
            aftermath_report(aftermath, RULE_NOT_SEARCHED, ".", *gap);
}

/* What was protected during this run is the host's, and stays so. */
static bool was_protected(const struct workspace *workspace, const struct protected_files *found,
                          const char *origin)
{
    list_each (file, found->files)
        if (text_is(file->origin.path, origin) && known_file(&workspace->known, file->path))
            return true;
    return false;
}

static void record_leftovers(const struct aftermath *aftermath, const struct protected_files *found)
{
    const struct runtime *runtime = aftermath->container->runtime;
    const struct workspace *workspace = aftermath->workspace;
    struct arena *arena = runtime->arena;
    const struct leftovers before = leftovers_load(arena, runtime->is_rootless, workspace->path);
    struct leftovers now = {before.version, before.workspace, .all = {0}};
    list_each (file, found->files)
        if (file->origin.changed && !leftovers_have(&now, &file->origin) &&
            (leftovers_have(&before, &file->origin) ||
             (file->origin.changed >= file_nanoseconds(aftermath->began) &&
              !was_protected(workspace, found, file->origin.path))))
            *list_add(arena, &now.all) = file->origin;

    /* The floor refuses a bind with any of these. This container was not refused, so they came while it ran.
     */
    struct strings obstacles = {0};
    if (workspace->depth == SEARCH_WORKSPACE)
        obstacles = survey_credentials(arena, aftermath->top, workspace->path);
    list_each (socket, found->sockets)
        if (host_name_is_control_socket(path_last(*socket)))
            strings_add(arena, &obstacles, *socket);
    list_each (path, obstacles)
        *list_add(arena, &now.all) = (struct leftover){*path, protected_change_time(aftermath->top, *path)};

    bool is_same = now.all.count == before.all.count;
    list_each (leftover, now.all)
        is_same = is_same && leftovers_have(&before, leftover);
    /* Without the record the next run protects too much, or is refused with its own message. */
    if (!is_same)
        ignore_result(leftovers_save(arena, runtime->is_rootless, &now, UNREAD_ERROR));
}

void aftermath_search(struct aftermath *aftermath)
{
    struct protected_files found = {0};
    struct protected_search search = {aftermath->container->runtime->arena, aftermath->mounts,
                                      aftermath->workspace->path,           aftermath->top,
                                      aftermath->workspace->depth,          .found = &found};
    search.is_engine_volume = search.depth == SEARCH_VOLUME;
    protected_search(&search);
    aftermath->deadline = clock_milliseconds() + TREE_WALK_MILLISECONDS;
    report_new_files(aftermath, &found);
    record_leftovers(aftermath, &found);
}
