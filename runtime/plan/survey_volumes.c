/* The part of the survey that looks at what an engine keeps for its containers: volumes, images and settings.
 */
#include <unistd.h>

#include "runtime/plan/host_paths.h"
#include "runtime/plan/survey.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/path.h"

/* A start must not take longer the bigger a volume is. */
#define ENTRY_BUDGET 256
#define DEEPEST 4

bool survey_is_closed_to_host_users(struct arena *arena, const char *path)
{
    struct stat status;
    for (const char *above = path_parent(arena, path); above[1]; above = path_parent(arena, above))
        if (stat(above, &status) == 0 && status.st_uid == 0 && !(status.st_mode & S_IXOTH) &&
            (status.st_gid == 0 || !(status.st_mode & S_IXGRP)))
            return true;
    return false;
}

static void note_file(const struct stat *status, struct source_facts *source)
{
    if (status->st_uid != source->status.st_uid)
        return;
    source->volume.has_files_of_owner = true;
    source->volume.has_private_files |= !(status->st_mode & S_IROTH);
}

static void note_files(int parent, const char *name, int depth, size_t *budget, struct source_facts *source)
{
    auto_closedir DIR *listing = fd_list(parent, name);
    if (depth == 0)
        source->volume.is_empty = listing != NULL;
    for (struct dirent *entry; listing && *budget && (entry = fd_list_next(listing));) {
        struct stat status;
        if (depth == 0 && text_is(entry->d_name, "lost+found")) /* a newly formatted disk has that */
            continue;
        --*budget;
        source->volume.is_empty = false;
        if (fstatat(dirfd(listing), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        note_file(&status, source);
        if (S_ISDIR(status.st_mode) && depth < DEEPEST)
            note_files(dirfd(listing), entry->d_name, depth + 1, budget, source);
    }
}

static bool exists(const char *path)
{
    return access(path, F_OK) == 0;
}

/* Docker gives a container's layer a twin, and names a root in containerd's store after the container. */
static bool is_container_layer(struct arena *arena, const struct facts *all, const char *layer)
{
    const char *containers = path_from(arena, host_engine_directory(arena, all), "containers");
    return exists(arena_format(arena, "%s-init", layer)) ||
           exists(path_from(arena, containers, path_last(layer)));
}

void survey_engine_storage(struct arena *arena, const struct facts *all, int fd, struct source_facts *source)
{
    const char *layer = host_source_layer(arena, all, source, AS_BIND);
    source->is_in_container_layer = layer && is_container_layer(arena, all, layer);
    if (!host_source_is_engine_volume(all, source))
        return;

    source->volume.is_closed_to_host_users = true;
    list_each (name, source->names)
        source->volume.is_closed_to_host_users &= survey_is_closed_to_host_users(arena, *name);
    source->volume.has_private_files = !(source->status.st_mode & S_IROTH);
    if (S_ISDIR(source->status.st_mode))
        note_files(fd, ".", 0, &(size_t){ENTRY_BUDGET}, source);
}

static const struct json *read_settings(struct arena *arena, const char *directory, const char *name)
{
    struct text text;
    struct json *json;
    return file_read(arena, AT_FDCWD, path_from(arena, directory, name), JSON_MAX_BYTES, &text,
                     UNREAD_ERROR) < 0 ||
                   json_parse(arena, &text, JSON_STANDARD, &json, UNREAD_ERROR) < 0
               ? NULL
               : json;
}

/* The config does not tell. But the builder alone turns off both logs and health checks, and goes by digest.
 */
static bool is_build_step(struct arena *arena, const char *directory)
{
    const struct json *logs = json_member(read_settings(arena, directory, "hostconfig.json"), "LogConfig");
    if (!text_is(json_member_string(logs, "Type"), "none"))
        return false;
    const struct json *config = json_member(read_settings(arena, directory, "config.v2.json"), "Config");
    const struct json *test = json_member(json_member(config, "Healthcheck"), "Test");
    const char *image = json_member_string(config, "Image");
    return image && text_after(image, "sha256:") && test && test->first && text_is(test->first->text, "NONE");
}

void survey_docker(struct arena *arena, struct facts *facts)
{
    if (facts->profile.root == ROOT_AS_ASKED && !facts->profile.scratch.size)
        return; /* the container sees the engine's root as it is, so no rule asks */
    list_each (source, facts->sources) {
        const char *name = source->names.items[0], *directory = path_parent(arena, name);
        if (facts->is_docker || !text_is_one_of(path_last(name), "hostname hosts resolv.conf") ||
            !text_is(path_last(path_parent(arena, directory)), "containers") ||
            !host_path_is_engine_file(facts, name))
            continue;
        facts->is_docker = true;
        facts->is_build_step = is_build_step(arena, directory);
    }
}
