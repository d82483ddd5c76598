/* Finds the sockets that listen below a bind from the kernel's list, so that no depth hides one. */
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdlib.h>

#include "runtime/plan/survey.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/path.h"

#define WORTH_A_LISTING 8 /* sockets in one directory */

/* The file systems that the bind shows, or none if they are not all known. */
static struct strings list_devices(struct arena *arena, const struct mount_table *table, uint64_t own_mount,
                                   const struct strings *names)
{
    struct strings devices = {0};
    bool has_own = false;
    list_each (entry, *table) {
        has_own = has_own || entry->id == own_mount;
        list_each (name, *names)
            if (entry->id == own_mount || path_below(entry->point, *name))
                strings_add_once(arena, &devices, entry->device);
    }
    /* In a chroot, the table leaves out the mount that the root is on. */
    return has_own ? devices : (struct strings){0};
}

static bool looks_clean(const char *path)
{
    return !strstr(path, "//") && !strstr(path, "/.");
}

/* Most paths have no symlink, which one system call shows. realpath makes one for each component. */
static const char *resolve(struct arena *arena, const char *path)
{
    auto_close int fd = fd_open(AT_FDCWD, path, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
    const char *real = fd < 0 && errno == ENOTDIR && looks_clean(path) ? path : file_real_path(arena, path);
    return real ? real : "";
}

/* Whether neither the way to a directory nor its entries, of which it reads at most `limit`, has a symlink.
 */
static bool is_free_of_symlinks(const char *directory, size_t limit)
{
    auto_close int fd = fd_open(AT_FDCWD, directory, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
    auto_closedir DIR *listing = fd < 0 ? NULL : fd_list(fd, ".");
    if (!listing)
        return false;
    errno = 0;
    for (const struct dirent *entry; (entry = fd_list_next(listing));)
        if (entry->d_type == DT_LNK || entry->d_type == DT_UNKNOWN || limit-- == 0)
            return false;
    return errno == 0;
}

/* Resolves a listener's path, and those after it in the same directory: one listing can settle them all. */
static void resolve_siblings(struct arena *arena, struct host_tables *host, size_t first)
{
    const struct unix_listener *all = host->listeners.items;
    size_t length = (size_t)(strrchr(all[first].path, '/') - all[first].path) + 1, end = first + 1;
    while (end < host->listeners.count && strncmp(all[end].path, all[first].path, length) == 0 &&
           !strchr(all[end].path + length, '/'))
        end++;
    bool is_plain = end - first >= WORTH_A_LISTING &&
                    is_free_of_symlinks(arena_copy(arena, all[first].path, length), 4 * (end - first));
    for (size_t i = first; i < end; i++)
        host->real_paths[i] =
            is_plain && looks_clean(all[i].path) ? all[i].path : resolve(arena, all[i].path);
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(((const struct unix_listener *)a)->path, ((const struct unix_listener *)b)->path);
}

void survey_listeners(struct arena *arena, struct host_tables *host, uint64_t own_mount,
                      struct source_facts *facts)
{
    if (!host->real_paths && unix_listeners_read(arena, &host->listeners)) {
        host->real_paths = arena_alloc(arena, host->listeners.count + 1, sizeof(const char *));
        if (host->listeners.count)
            qsort(host->listeners.items, host->listeners.count, sizeof *host->listeners.items, compare_paths);
    }
    facts->lacks_listener_list = !host->real_paths;
    if (!host->real_paths)
        return;

    struct strings devices = list_devices(arena, &host->mounts, own_mount, &facts->names);
    list_each (listener, host->listeners) {
        if (listener->device && devices.count && !strings_contain(&devices, listener->device))
            continue;
        size_t index = list_index(host->listeners, listener);
        if (!host->real_paths[index])
            resolve_siblings(arena, host, index);
        const char *real = host->real_paths[index];
        list_each (name, facts->names) {
            const char *rest = path_below(real, *name);
            if (rest && *rest && file_real_path(arena, real)) {
                strings_add_once(arena, &facts->sockets, rest);
                strings_add_once(arena, &facts->listening_sockets, rest);
            }
        }
    }
}
