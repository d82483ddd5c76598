#include "runtime/setup/engine.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "libcontainer/process/program.h"
#include "libcontainer/security/seal.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/path.h"

/* sudo and cloud-init often leave these off PATH. */
#define USUAL_PLACES "/usr/local/bin:/usr/local/sbin:/usr/bin:/usr/sbin:/opt/bin"

const struct engine *const engines[ENGINES] = {&docker_engine, &containerd_engine, &podman_engine,
                                               &k3s_engine};

const char *engine_find_program(struct arena *arena, const struct engine *engine)
{
    const char *search = getenv("PATH");
    return program_search(arena, arena_format(arena, "%s:" USUAL_PLACES, search ? search : ""),
                          engine->program);
}

const char *engine_config_path(struct arena *arena, const struct engine *engine, bool is_rootless)
{
    const char *folder = getenv("XDG_CONFIG_HOME"), *home = getenv("HOME");
    if (text_is_empty(folder) && !text_is_empty(home))
        folder = path_from(arena, home, ".config");
    if (!is_rootless || text_is_empty(folder) || !engine->user_config_path)
        return engine->choose_config ? engine->choose_config(arena) : engine->config_path;
    return path_from(arena, folder, engine->user_config_path);
}

/*
 * The per-profile symlinks go beside the engine's config, because the binary's directory belongs to the
 * package manager.
 */
static const char *links_folder(const struct registration *registration)
{
    struct arena *arena = registration->arena;
    return path_from(arena, path_parent(arena, registration->config_path), LINKS_FOLDER);
}

static int plan_handlers(struct registration *registration, const struct policy *policy, struct error *err)
{
    struct arena *arena = registration->arena;
    const struct engine *engine = registration->engine;
    const char *binary = seal_original_path();
    if (!binary)
        return error_set(err, "cannot tell where this program is; mount /proc");
    if (registration->policy_path && !engine->passes_arguments)
        return error_set(err, "%s cannot pass --policy to a runtime; move the file to the default place",
                         engine->name);

    *list_add(arena, &registration->handlers) = (struct handler){"agentrt", NULL, binary};
    struct strings profiles = policy_profile_names(arena, policy);
    list_each (profile, profiles) {
        const char *name = arena_format(arena, "agentrt-%s", *profile);
        const char *link = path_from(arena, links_folder(registration), name);
        if (!text_is(*profile, "default"))
            *list_add(arena, &registration->handlers) =
                (struct handler){name, *profile, engine->passes_arguments ? binary : link};
    }
    return 0;
}

int registration_plan(struct registration *registration, const struct policy *policy, struct error *err)
{
    const char *path = registration->config_path;
    registration->before = text_new(registration->arena);
    registration->after = text_new(registration->arena);
    struct stat status;
    registration->is_symlink = lstat(path, &status) == 0 && S_ISLNK(status.st_mode);
    if (policy && plan_handlers(registration, policy, err) < 0)
        return -1;
    if (file_read(registration->arena, AT_FDCWD, path, MAX_CONFIG_BYTES, &registration->before, err) < 0 &&
        err->code != ENOENT)
        return -1;
    if (strlen(registration->before.bytes) != registration->before.length)
        return error_set(err, "%s: not a text file", path);
    return registration->engine->edit(registration, err) < 0 ? error_context(err, "%s", path) : 0;
}

bool registration_changes_config(const struct registration *registration)
{
    return !text_is(registration->before.bytes, registration->after.bytes);
}

static int make_links(const struct registration *registration, struct error *err)
{
    auto_close int folder = folder_ensure(links_folder(registration), 0755, err);
    if (folder < 0)
        return -1;
    list_each (handler, registration->handlers) {
        /*
         * Replace the symlink by renaming a new one over it, because the engine may be running it right now.
         */
        unlinkat(folder, ".new", 0);
        if (handler->profile && (symlinkat(seal_original_path(), folder, ".new") < 0 ||
                                 renameat(folder, ".new", folder, handler->name) < 0))
            return error_errno(err, "make the link %s", handler->program);
    }
    return 0;
}

static int remove_unused_links(const struct registration *registration, struct error *err)
{
    const char *folder = links_folder(registration);
    auto_closedir DIR *listing = fd_list(AT_FDCWD, folder);
    for (struct dirent *entry; listing && (entry = fd_list_next(listing));) {
        bool is_used = !text_after(entry->d_name, "agentrt-");
        list_each (handler, registration->handlers)
            is_used = is_used || text_is(handler->name, entry->d_name);
        if (!is_used && unlinkat(dirfd(listing), entry->d_name, 0) < 0)
            return error_errno(err, "remove %s/%s", folder, entry->d_name);
    }
    rmdir(folder); /* if that left it empty */
    return 0;
}

/* With the owner and mode of the file that it is to replace, which may hold passwords. */
static int fill_draft(int draft, const char *original, const struct text *content, struct error *err)
{
    struct stat status = {.st_mode = 0644, .st_uid = geteuid(), .st_gid = getegid()};
    if ((stat(original, &status) < 0 && errno != ENOENT) || fchown(draft, status.st_uid, status.st_gid) < 0 ||
        fchmod(draft, status.st_mode & 0777) < 0 ||
        fd_write_all(draft, content->bytes, content->length) < 0 || fsync(draft) < 0)
        return error_errno(err, "write %s", original);
    return 0;
}

static int commit_draft(const struct registration *registration, const char *draft, const char *path,
                        struct error *err)
{
    const struct engine *engine = registration->engine;
    if ((engine->check && engine->check(registration, draft, err) < 0) ||
        (!engine->passes_arguments && make_links(registration, err) < 0))
        return -1;
    return rename(draft, path) < 0 ? error_errno(err, "replace %s", path) : 0;
}

static int replace_config(const struct registration *registration, struct error *err)
{
    /* If the config is a symlink, replace its target, so that it stays a symlink. */
    const char *path = file_resolve(registration->arena, registration->config_path, &(struct strings){0});
    if (registration->after.length == 0 && !registration->is_symlink)
        return unlink(path) < 0 ? error_errno(err, "remove %s", path) : 0;

    auto_close int folder = folder_ensure(path_parent(registration->arena, path), 0755, err);
    if (folder < 0)
        return -1;
    char *draft = arena_format(registration->arena, "%s.XXXXXX", path);
    auto_close int fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, "write %s", path);
    if (fill_draft(fd, path, &registration->after, err) == 0 &&
        commit_draft(registration, draft, path, err) == 0)
        return 0;
    unlink(draft);
    return -1;
}

int registration_apply(const struct registration *registration, struct error *err)
{
    bool has_links = !registration->engine->passes_arguments;
    if (registration_changes_config(registration)) {
        if (replace_config(registration, err) < 0)
            return -1;
    } else if (has_links && registration->handlers.count && make_links(registration, err) < 0) {
        return -1;
    }
    return has_links ? remove_unused_links(registration, err) : 0;
}
