#include "libcontainer/cgroup/folder.h"

#include <sys/param.h>
#include <unistd.h>

#include "specs/base/file.h"
#include "specs/base/number.h"
#include "specs/base/path.h"

#define CONTROL_MAX_BYTES (64 * 1024 * 1024)

const char *cgroup_v1_folder(const struct cgroup *cgroup, const char *controller)
{
    auto_arena struct arena arena = {0};
    list_each (folder, cgroup->folders)
        split_each (name, &arena, folder->controllers, ',')
            if (text_is(name, controller))
                return folder->path;
    return NULL;
}

const char *cgroup_v2_folder(const struct cgroup *cgroup)
{
    list_each (folder, cgroup->folders)
        if (text_is_empty(folder->controllers))
            return folder->path;
    return NULL;
}

bool cgroup_is_unified(const struct cgroup *cgroup)
{
    return cgroup->folders.count == 1 && cgroup_v2_folder(cgroup) &&
           text_is(cgroup->folders.items[0].mount_name, path_last(CGROUP_MOUNT));
}

const char *cgroup_folder_of(const struct cgroup *cgroup, const char *controller)
{
    return cgroup_is_unified(cgroup) ? cgroup_v2_folder(cgroup) : cgroup_v1_folder(cgroup, controller);
}

bool cgroup_folder_exists(const char *folder)
{
    struct stat status;
    return stat(folder, &status) == 0 && S_ISDIR(status.st_mode);
}

int cgroup_check_path(const char *path, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct strings components = strings_split(&arena, path, '/');
    if (strings_contain(&components, ".."))
        return error_set(err, "\"%.200s\" contains \"..\"; name the cgroup directly", path);
    return 0;
}

const char *control_read(struct arena *arena, const char *folder, const char *file)
{
    char *content =
        folder ? file_read_or_null(arena, path_from(arena, folder, file), CONTROL_MAX_BYTES) : NULL;
    if (content && text_ends_with(content, "\n"))
        content[strlen(content) - 1] = '\0';
    return content;
}

bool control_read_number(const char *folder, const char *file, uint64_t *value)
{
    auto_arena struct arena arena = {0};
    const char *content = control_read(&arena, folder, file);
    if (!text_is(content, "max"))
        return content && number_parse(content, UINT64_MAX, value);
    *value = UINT64_MAX;
    return true;
}

uint64_t control_value(const char *content, const char *key)
{
    auto_arena struct arena arena = {0};
    const char *prefix = arena_format(&arena, "%s ", key);
    split_each (line, &arena, content ? content : "", '\n') {
        const char *number = text_after(line, prefix);
        uint64_t value;
        if (number && number_parse(number, UINT64_MAX, &value))
            return value;
    }
    return 0;
}

int control_write(const char *folder, const char *file, const char *value, struct error *err)
{
    auto_arena struct arena arena = {0};
    return file_write(AT_FDCWD, path_from(&arena, folder, file), value, err);
}

bool cgroup_wait(unsigned *slept, unsigned limit_seconds)
{
    if (*slept >= limit_seconds * 1000000)
        return false;
    unsigned microseconds = MIN(50 + *slept / 2, 20000);
    usleep(microseconds);
    *slept += microseconds;
    return true;
}
