#include "specs/base/path.h"

#include "specs/base/text.h"

char *path_clean(struct arena *arena, const char *path)
{
    char *clean = arena_alloc(arena, strlen(path) + 2, 1);
    size_t length = 0;
    while (*path) {
        size_t part = strcspn(path, "/");
        if (part == 2 && path[0] == '.' && path[1] == '.') {
            while (length && clean[--length] != '/')
                continue;
        } else if (part > 1 || (part == 1 && path[0] != '.')) {
            clean[length++] = '/';
            memcpy(clean + length, path, part);
            length += part;
        }
        path += part + (path[part] == '/');
    }
    if (length == 0)
        clean[length++] = '/';
    clean[length] = '\0';
    return clean;
}

const char *path_from(struct arena *arena, const char *base, const char *path)
{
    if (path[0] == '/')
        return path;
    return arena_format(arena, "%s%s%s", base, text_ends_with(base, "/") ? "" : "/", path);
}

const char *path_below(const char *path, const char *folder)
{
    const char *rest = text_after(path, folder);
    if (!rest || !*rest || text_is(folder, "/"))
        return rest;
    return *rest == '/' ? rest + 1 : NULL;
}

const char *path_last(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *path_parent(struct arena *arena, const char *path)
{
    const char *slash = strrchr(path, '/');
    if (!slash)
        return arena_string(arena, ".");
    return arena_copy(arena, path, slash == path ? 1 : (size_t)(slash - path));
}
