#include "runtime/sandbox/space.h"

#include <linux/magic.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>

#include "libcontainer/rootfs/resolve.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/quantity.h"
#include "specs/rule_names.h"

#define LEAST_ROOM (64 * 1024)

struct space {
    const char *name, *remedy; /* the second is for one that is in memory */
    int fd;
};

struct spaces spaces_open(const struct container *container, const struct oci_process *process)
{
    struct arena *arena = container->runtime->arena;
    const char *home = oci_env_get(process, "HOME");
    const struct {
        const char *path, *name, *remedy;
    } places[] = {
        {"/tmp", "/tmp", "put it on disk with --rw DIR:/tmp, or raise scratch.size in the profile"},
        {"/var/tmp", "/var/tmp",
         "put it on disk with --rw DIR:/var/tmp, or raise scratch.size in the profile"},
        {"/dev/shm", "/dev/shm", "raise scratch.shmSize in the profile"},
        {home ? home : "/", "HOME",
         "keep it on disk with --session NAME, or raise scratch.size in the profile"},
    };
    struct spaces spaces = {0};
    /* Under a stronger tier, init's root is not the workload's. */
    auto_close int root =
        container->record.has_outer_root
            ? -1
            : open(arena_format(arena, "/proc/%d/root", container->record.pid), O_PATH | O_CLOEXEC);
    array_each (place, places)
        *list_add(arena, &spaces) =
            (struct space){place->name, place->remedy, root_open(root, place->path, O_DIRECTORY)};
    return spaces;
}

static const char *explain(struct arena *arena, const struct space *space, const struct statfs *system)
{
    const char *size = quantity_format_size(arena, system->f_blocks * (uint64_t)system->f_bsize);
    if (system->f_type == TMPFS_MAGIC)
        return arena_format(arena, "%s is full, at its limit of %s; %s", space->name, size, space->remedy);
    return arena_format(arena, "%s is full, as is the file system of %s that holds it; free some space there",
                        space->name, size);
}

void spaces_explain(struct arena *arena, struct spaces *spaces, const char *id, struct json *denials)
{
    list_each (space, *spaces) {
        struct statfs system;
        auto_close int fd = space->fd;
        if (fstatfs(fd, &system) < 0 || system.f_flags & ST_RDONLY || !system.f_blocks ||
            (system.f_bavail * (uint64_t)system.f_bsize >= LEAST_ROOM && (system.f_ffree || !system.f_files)))
            continue;
        struct json *denial = json_add(denials, NULL, json_new(arena, JSON_OBJECT));
        json_add(denial, "id", json_string(arena, id));
        json_add(denial, "event", json_string(arena, "limit.disk"));
        json_add(denial, "rule", json_string(arena, RULE_SCRATCH));
        json_add(denial, "path", json_string(arena, space->name));
        json_add(denial, "count", json_unsigned(arena, 1));
        json_add(denial, "explanation", json_string(arena, explain(arena, space, &system)));
    }
    spaces->count = 0;
}
