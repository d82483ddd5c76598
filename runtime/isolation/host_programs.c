#include "runtime/isolation/host_programs.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "specs/base/path.h"

void host_path_show(struct arena *arena, struct oci_config *config, const char *path)
{
    if (access(path, F_OK) == 0)
        *list_add(arena, &config->mounts) =
            (struct oci_mount){path, "bind", path, .options = strings_split(arena, "rbind ro", ' ')};
}

int host_programs_show(struct arena *arena, struct oci_config *config, int root, const char *paths,
                       struct error *err)
{
    struct strings each = strings_split(arena, paths, ' ');
    list_each (path, each) {
        char target[PATH_MAX];
        /* A link costs less than a mount, and most hosts have these as links into /usr. */
        if (!realpath(*path, target) || text_is(target, *path) || !path_below(target, "/usr"))
            host_path_show(arena, config, *path);
        else if (symlinkat(target, root, arena_format(arena, ".%s", *path)) < 0)
            return error_errno(err, "link %s", *path);
    }
    return 0;
}
