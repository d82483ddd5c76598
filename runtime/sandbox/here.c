#include "runtime/sandbox/here.h"

#include <stdlib.h>

#include "specs/base/file.h"
#include "specs/base/path.h"

const char *sandbox_real_home(struct arena *arena)
{
    return getenv("HOME") ? file_real_path(arena, getenv("HOME")) : NULL;
}

/*
 * The search stays below the home directory, which many keep in a repository for their dotfiles. It also
 * stays with one owner, as Git's does: anyone could put a .git into /tmp.
 */
static const char *repository_top(struct arena *arena, const char *start, const struct stat *own)
{
    const char *home = sandbox_real_home(arena);
    struct stat status;
    for (const char *top = start; !text_is(top, "/") && !text_is(top, home); top = path_parent(arena, top)) {
        if (stat(top, &status) < 0 || status.st_uid != own->st_uid || status.st_dev != own->st_dev ||
            status.st_mode & S_ISVTX)
            break;
        if (lstat(path_from(arena, top, ".git"), &status) == 0)
            return top;
    }
    return start;
}

int sandbox_find_here(struct arena *arena, struct sandbox_request *request, struct error *err)
{
    struct stat status;
    if (request->workspace)
        return error_set(err, "--here and --workspace both name the workspace; give one of them");
    if (!(request->here = file_real_path(arena, ".")) || stat(".", &status) < 0)
        return error_errno(err, "--here: the current directory");
    request->workspace = repository_top(arena, request->here, &status);
    return 0;
}
