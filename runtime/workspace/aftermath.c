#include "runtime/workspace/aftermath.h"

#include <linux/openat2.h>
#include <sys/mman.h>

#include "libcontainer/rootfs/resolve.h"
#include "runtime/git/carry.h"
#include "runtime/workspace/copies.h"
#include "runtime/workspace/held.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/rule_names.h"

#define LONGEST_DETAIL 1500
#define LARGEST_INDEX (256 << 20)
#define INDEX_VERSION_BYTE 7
#define INDEX_WITH_SHORTENED_PATHS 4

void aftermath_report(const struct aftermath *aftermath, const char *rule, const char *path,
                      const char *detail)
{
    struct arena *arena = aftermath->container->runtime->arena;
    struct json *fields = json_add(aftermath->findings, NULL, json_new(arena, JSON_OBJECT));
    json_add(fields, "rule", json_string(arena, rule));
    json_add(fields, "workspace", json_string(arena, text_printable(arena, aftermath->workspace->path)));
    json_add(fields, "path", json_string(arena, text_printable(arena, path)));
    if (detail)
        json_add(
            fields, "reason",
            json_string(arena, text_printable(arena, arena_format(arena, "%.*s", LONGEST_DETAIL, detail))));
}

static int settle_config(const struct aftermath *aftermath, const struct private_copy *copy,
                         struct error *err)
{
    const struct container *container = aftermath->container;
    struct arena *arena = container->runtime->arena;
    struct text base, wanted;
    struct strings left = {0};
    if (file_read(arena, container->folder, copy_original(arena, copy), 2 * (size_t)GIT_CONFIG_MAX_BYTES,
                  &base, err) < 0)
        return -1;
    /* The workload may have put a symlink there. With this root, that can lead only to the other configs. */
    const char *configs = COPIES_FOLDER "/" CONFIGS_FOLDER;
    auto_close int root = openat(container->folder, configs, O_PATH | O_CLOEXEC);
    if (root_read(arena, root, text_after(copy_current(arena, copy), configs),
                  base.length + GIT_CONFIG_MAX_BYTES, &wanted, err) < 0)
        return -1;
    if (base.length == wanted.length && memcmp(base.bytes, wanted.bytes, base.length) == 0)
        return 0;

    int result = git_config_carry(aftermath->top, copy->path, &base, &wanted, false, &left, err);
    if (left.count)
        aftermath_report(aftermath, RULE_GIT_CONFIG, copy->path, strings_join(arena, &left, ", "));
    return result;
}

static int settle_held(const struct aftermath *aftermath, const struct private_copy *copy, struct error *err)
{
    struct arena *arena = aftermath->container->runtime->arena;
    struct held_outcome outcome = {0};
    int result = held_add(aftermath->container, aftermath->workspace, aftermath->top, copy, aftermath->began,
                          &outcome, err);
    if (outcome.count)
        aftermath_report(aftermath, RULE_HELD, copy->path, NULL);
    if (outcome.set_aside.count)
        aftermath_report(aftermath, RULE_HELD_TWICE, copy->path,
                         strings_join(arena, &outcome.set_aside, ", "));
    if (outcome.over_limit.count)
        aftermath_report(aftermath, RULE_NOT_KEPT, copy->path,
                         arena_format(arena, "they are over %d files or %d MiB, which left out %s",
                                      COPY_ENTRIES, COPY_BYTES >> 20,
                                      strings_join(arena, &outcome.over_limit, ", ")));
    return result;
}

static void settle_copy(const struct aftermath *aftermath, const struct private_copy *copy)
{
    struct error err;
    if ((copy->kind == COPY_CONFIG && settle_config(aftermath, copy, &err) < 0) ||
        (copy->kind == COPY_HELD && settle_held(aftermath, copy, &err) < 0))
        aftermath_report(aftermath, RULE_NOT_KEPT, copy->path, err.message);
}

/*
 * Git says only that it cannot unlink such a file, and may still exit with 0. The index is searched for the
 * path rather than parsed, since a wrong "yes" costs no more than this hint.
 */
static void explain_read_only(const struct aftermath *aftermath)
{
    const struct workspace *workspace = aftermath->workspace;
    auto_arena struct arena arena = {0};
    struct stat status;
    struct text index;
    auto_close int root = open("/", O_PATH | O_CLOEXEC);
    if (!workspace->read_only.count || !workspace->git_index || stat(workspace->git_index, &status) < 0 ||
        file_nanoseconds(status.st_mtim) < file_nanoseconds(aftermath->began) ||
        root_read(&arena, root, workspace->git_index, LARGEST_INDEX, &index, UNREAD_ERROR) < 0 ||
        index.length <= INDEX_VERSION_BYTE)
        return;

    struct strings tracked = {0};
    list_each (path, workspace->read_only) {
        size_t length = strlen(*path) + 1;
        if (index.bytes[INDEX_VERSION_BYTE] == INDEX_WITH_SHORTENED_PATHS ||
            memmem(index.bytes, index.length, *path, length) ||
            memmem(index.bytes, index.length, arena_format(&arena, "%s/", *path), length))
            strings_add(&arena, &tracked, *path);
    }
    if (!tracked.count)
        return;
    const char *first = tracked.items[0];
    list_remove(&tracked, 0);
    aftermath_report(aftermath, RULE_READ_ONLY, arena_string(aftermath->container->runtime->arena, first),
                     tracked.count ? strings_join(&arena, &tracked, ", ") : NULL);
}

void aftermath_settle(struct aftermath *aftermath)
{
    const struct workspace *workspace = aftermath->workspace;
    struct arena *arena = aftermath->container->runtime->arena;
    struct stat status;
    auto_close int top = fd_open(AT_FDCWD, workspace->path, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
    if (workspace->is_reviewed)
        return;
    if (top < 0 || fstat(top, &status) < 0 || status.st_ino != workspace->inode) {
        /* An engine may have removed its volume already, which is no news. */
        if (workspace->depth == SEARCH_WORKSPACE && workspace->copies.count)
            aftermath_report(aftermath, RULE_NOT_SEARCHED, ".",
                             "it was moved or removed, so the changes to its protected files are lost too");
        return;
    }
    aftermath->top = top;
    /* The next run could not even enter it. */
    if (workspace->mode & S_IRWXU & ~status.st_mode)
        chmod(arena_format(arena, "/proc/self/fd/%d", top),
              (status.st_mode & ALLPERMS) | (workspace->mode & S_IRWXU));

    /* First, because these findings are the urgent ones, and must not include our own changes. */
    aftermath_search(aftermath);
    list_each (copy, workspace->copies)
        settle_copy(aftermath, copy);
    explain_read_only(aftermath);
}
