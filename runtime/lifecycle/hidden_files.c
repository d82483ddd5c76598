#include "runtime/lifecycle/hidden_files.h"

#include <linux/magic.h>
#include <sys/vfs.h>

#include "libcontainer/process/pidfd.h"
#include "libcontainer/rootfs/mount_table.h"
#include "libcontainer/rootfs/resolve.h"
#include "runtime/lifecycle/supervision.h"
#include "runtime/plan/surprises.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/path.h"
#include "specs/rule_names.h"

#define ENTRY_BUDGET 4096
#define DEEPEST 16
#define MOST_FILES 8 /* of one search: an archive of thousands has one cause */

struct copied_file {
    const char *path;
    struct stat status;
};

struct search {
    struct arena *arena;
    struct timespec since;
    size_t budget;
    struct LIST_OF(struct copied_file) found;
};

static bool is_later(struct timespec a, struct timespec b)
{
    return a.tv_sec != b.tv_sec ? a.tv_sec > b.tv_sec : a.tv_nsec > b.tv_nsec;
}

/* A copy makes each file anew, so only the files of a directory that has changed need a look. */
static void search_directory(struct search *search, int parent, const char *name, const char *path, int depth)
{
    struct stat status;
    auto_closedir DIR *listing = fd_list(parent, name);
    if (!listing || fstat(dirfd(listing), &status) < 0)
        return;
    bool has_changed = is_later(status.st_ctim, search->since);
    for (struct dirent *entry; search->budget && (entry = fd_list_next(listing));) {
        search->budget--;
        const char *below = path_clean(search->arena, path_from(search->arena, path, entry->d_name));
        if ((entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN) && depth < DEEPEST)
            search_directory(search, dirfd(listing), entry->d_name, below, depth + 1);
        if (has_changed && fstatat(dirfd(listing), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            (S_ISREG(status.st_mode) || S_ISLNK(status.st_mode)) && is_later(status.st_ctim, search->since))
            *list_add(search->arena, &search->found) = (struct copied_file){below, status};
    }
}

/* An overlay's upper layer has what the engine wrote, without the image's thousands of files. */
static int open_engine_layer(struct arena *arena, const char *root)
{
    const int flags = O_PATH | O_DIRECTORY | O_CLOEXEC;
    if (text_is(path_last(root), "merged")) /* Docker's own layout, which spares reading the mount table */
        return open(path_from(arena, path_parent(arena, root), "diff"), flags);
    struct statfs system;
    struct mount_entry entry;
    auto_close int whole = open(root, flags);
    if (whole >= 0 && fstatfs(whole, &system) == 0 && system.f_type == OVERLAYFS_SUPER_MAGIC &&
        mount_table_find(arena, mount_id(whole), &entry, UNREAD_ERROR) == 0)
        list_each (option, entry.options)
            if (text_after(*option, "upperdir=/"))
                return open(text_after(*option, "upperdir="), flags);
    return fd_take(&whole);
}

/* The root as the workload has it, or -1. */
static int open_running_root(const struct container *container)
{
    auto_close int init = container->record.has_outer_root ? -1 : container_open_init(container);
    const char *path = arena_format(container->runtime->arena, "/proc/%d/root", container->record.pid);
    auto_close int root = init < 0 ? -1 : open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    /* If init still lives, the pid was its own. */
    return root < 0 || process_await_end(init, 0) ? -1 : fd_take(&root);
}

/* The rule that hides the file, or NULL. An overlay of ours may show it after all, so that is looked up. */
static const char *hiding_rule(const struct oci_config *config, const struct strings *covered,
                               int running_root, const struct copied_file *file)
{
    const char *place = "/";
    list_each (mount, config->mounts)
        place = path_below(file->path, mount->destination) ? mount->destination : place;
    if (!strings_contain(covered, place))
        return NULL;
    const char *rule = text_is(place, "/") ? RULE_ROOT : RULE_SCRATCH;
    if (running_root < 0)
        return text_is(place, "/") ? NULL : rule;

    struct stat seen;
    auto_close int fd = root_open(running_root, file->path, O_NOFOLLOW);
    bool is_seen = fd >= 0 && fstat(fd, &seen) == 0 && seen.st_size == file->status.st_size &&
                   memcmp(&seen.st_ctim, &file->status.st_ctim, sizeof seen.st_ctim) == 0;
    return is_seen ? NULL : rule;
}

static void report(const struct container *container, const struct strings *covered,
                   const struct search *search)
{
    struct oci_config config;
    struct saved_plan saved;
    if (container_load_config(container, &config, UNREAD_ERROR) < 0 ||
        saved_plan_load(container, &saved, UNREAD_ERROR) < 0)
        return;
    auto_close int running_root = open_running_root(container);
    size_t reported = 0;
    list_each (file, search->found) {
        const char *rule = reported < MOST_FILES ? hiding_rule(&config, covered, running_root, file) : NULL;
        if (!rule)
            continue;
        struct json *fields = json_new(search->arena, JSON_OBJECT);
        json_add(fields, "rule", json_string(search->arena, rule));
        json_add(fields, "path", json_string(search->arena, text_printable(search->arena, file->path)));
        supervision_record_denial(container, &saved, "file.hidden", fields);
        reported++;
    }
}

void hidden_files_report(const struct container *container)
{
    struct arena *arena = container->runtime->arena;
    struct stat last_search, created;
    struct strings covered = {0};
    if (fstatat(container->folder, COVERED_FILE, &last_search, 0) < 0 || !container->record.rootfs ||
        fstatat(container->folder, FINAL_RECORD, &created, 0) < 0 ||
        container_fetch(container, COVERED_FILE, &strings_shape, &covered, UNREAD_ERROR) < 0)
        return;
    /* Before the search, so that the next one finds what is copied during this one. */
    utimensat(container->folder, COVERED_FILE, NULL, 0);

    /* What was there before the container's mounts were made, it sees. So were the mount points. */
    struct search search = {
        arena, is_later(created.st_mtim, last_search.st_mtim) ? created.st_mtim : last_search.st_mtim,
        .budget = ENTRY_BUDGET};
    auto_close int layer = open_engine_layer(arena, container->record.rootfs);
    list_each (path, covered) {
        bool is_within_another = false;
        list_each (other, covered)
            is_within_another = is_within_another || (other != path && path_below(*path, *other));
        auto_close int top = layer < 0 || is_within_another ? -1 : root_open_real(layer, *path);
        if (top >= 0)
            search_directory(&search, top, ".", *path, 0);
    }
    if (search.found.count)
        report(container, &covered, &search);
}
