#include "runtime/history/docker_names.h"

#include "runtime/setup/engine.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/path.h"
#include "specs/json.h"

#define USUAL_DATA_ROOT "/var/lib/docker"
#define MAX_BYTES (16 << 20)

/* NULL if the file cannot be read, or has no such string. */
static const char *read_member(struct arena *arena, const char *path, const char *key)
{
    struct text text;
    struct json *tree;
    if (file_read(arena, AT_FDCWD, path, MAX_BYTES, &text, UNREAD_ERROR) < 0 ||
        json_parse(arena, &text, JSON_STANDARD, &tree, UNREAD_ERROR) < 0)
        return NULL;
    return json_member_string(tree, key);
}

static bool has_name(const char *containers, const char *id, const char *name)
{
    auto_arena struct arena arena = {0};
    const char *record = arena_format(&arena, "%s/%s/config.v2.json", containers, id);
    return text_is(read_member(&arena, record, "Name"), arena_format(&arena, "/%s", name));
}

const char *docker_names_find_id(struct arena *arena, const char *name)
{
    const char *data_root = read_member(arena, docker_engine.config_path, "data-root"), *found = NULL;
    const char *containers =
        path_from(arena, text_is_empty(data_root) ? USUAL_DATA_ROOT : data_root, "containers");
    auto_closedir DIR *listing = opendir(containers);
    if (!listing)
        return NULL;

    for (struct dirent *entry; (entry = fd_list_next(listing));) {
        if (!has_name(containers, entry->d_name, name))
            continue;
        if (found)
            return NULL;
        found = arena_string(arena, entry->d_name);
    }
    return found;
}
