/* Finds the sockets that listen below a bind from the kernel's list, so that no depth hides one. */
#include <fcntl.h>
#include <linux/openat2.h>

#include "runtime/plan/survey.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/path.h"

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

/* Most paths have no symlink, which one system call shows. realpath makes one for each component. */
static const char *resolve(struct arena *arena, const char *path)
{
    auto_close int fd = fd_open(AT_FDCWD, path, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
    bool is_real = fd < 0 && errno == ENOTDIR && !strstr(path, "//") && !strstr(path, "/.");
    return is_real ? path : file_real_path(arena, path);
}

void survey_listeners(struct arena *arena, struct host_tables *host, uint64_t own_mount,
                      struct source_facts *facts)
{
    if (!host->real_paths && unix_listeners_read(arena, &host->listeners))
        host->real_paths = arena_alloc(arena, host->listeners.count + 1, sizeof(const char *));
    facts->lacks_listener_list = !host->real_paths;
    if (!host->real_paths)
        return;

    struct strings devices = list_devices(arena, &host->mounts, own_mount, &facts->names);
    list_each (listener, host->listeners) {
        if (listener->device && devices.count && !strings_contain(&devices, listener->device))
            continue;
        const char **real = &host->real_paths[list_index(host->listeners, listener)];
        if (!*real && !(*real = resolve(arena, listener->path)))
            *real = "";
        list_each (name, facts->names) {
            const char *rest = path_below(*real, *name);
            if (rest && *rest && file_real_path(arena, *real)) {
                strings_add_once(arena, &facts->sockets, rest);
                strings_add_once(arena, &facts->listening_sockets, rest);
            }
        }
    }
}
