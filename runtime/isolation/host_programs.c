#include "runtime/isolation/host_programs.h"

#include <limits.h>
#include <stdlib.h>

#include "specs/base/path.h"

void host_programs_list(struct arena *arena, const char *paths, const char *root, struct oci_mounts *binds,
                        struct planned_files *links)
{
    struct strings each = strings_split(arena, paths, ' ');
    list_each (path, each) {
        char target[PATH_MAX];
        if (!realpath(*path, target))
            continue;
        if (links && !text_is(target, *path) && path_below(target, "/usr"))
            files_add(arena, links, FILE_SYMLINK, arena_format(arena, "%s%s", root, *path),
                      arena_string(arena, target));
        else
            *list_add(arena, binds) = oci_mount_new(arena, *path, "bind", *path, "rbind ro");
    }
}
