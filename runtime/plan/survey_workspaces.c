/* The part of the survey that looks into bound directories. */
#include <unistd.h>

#include "libcontainer/rootfs/mount_api.h"
#include "runtime/plan/git_layout.h"
#include "runtime/plan/host_paths.h"
#include "runtime/plan/survey.h"
#include "specs/base/file.h"
#include "specs/base/path.h"

/* Many projects keep their Dockerfiles in a ".docker", so that name alone says nothing. */
#define CREDENTIALS_IN_HOME                                                                                  \
    ".ssh .aws .gnupg .kube/config .docker/config.json .azure .config/gcloud .config/gh .netrc "             \
    ".git-credentials .password-store .local/share/keyrings .local/state/agentrt/sessions"

struct strings survey_credentials(struct arena *arena, int folder, const char *path)
{
    struct strings found = {0};
    split_each (name, arena, CREDENTIALS_IN_HOME, ' ') {
        /* The bind may be a home, or a folder in one, such as .config. */
        if (faccessat(folder, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
            strings_add(arena, &found, name);
        for (const char *slash = strchr(name, '/'); slash; slash = strchr(slash + 1, '/'))
            if (text_ends_with(path, arena_format(arena, "/%.*s", (int)(slash - name), name)) &&
                faccessat(folder, slash + 1, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
                strings_add(arena, &found, slash + 1);
    }
    return found;
}

static bool is_leftover(const struct protected_search *search, const char *path)
{
    return search->leftovers->all.count &&
           leftovers_have(search->leftovers,
                          &(struct leftover){path, protected_change_time(search->top, path)});
}

static bool is_ever_writable(const struct survey *survey, const char *path)
{
    list_each (mount, survey->config->mounts) {
        if (oci_mount_is_bind(mount) && text_is(mount->source, path) &&
            !mount_is_readonly(survey->arena, mount))
            return true;
    }
    return false;
}

static enum search_depth depth_for(const struct survey *survey, const struct facts *all,
                                   const struct source_facts *facts)
{
    bool is_bound = facts->checkout;
    list_each (mount, survey->config->mounts)
        is_bound = is_bound || (oci_mount_is_bind(mount) && text_is(mount->source, facts->path));
    if (is_bound && !facts->checkout && !is_ever_writable(survey, facts->path))
        return SEARCH_SOCKETS;
    return !is_bound || host_source_is_engine_file(all, facts) ? SEARCH_VOLUME : SEARCH_WORKSPACE;
}

void survey_bound_folder(const struct survey *survey, const struct facts *all, int folder,
                         struct source_facts *facts)
{
    struct arena *arena = survey->arena;
    const char *path = facts->names.items[0];
    bool is_engine_file = host_source_is_engine_file(all, facts);
    facts->depth = depth_for(survey, all, facts);
    /*
     * Do not search /usr and its like: they cannot be bound writable, and only root fills them. A socket that
     * listens there is still found, by survey_listeners.
     */
    if (host_path_is_installed(path))
        return;

    const struct leftovers leftovers = leftovers_load(arena, all->is_rootless, path);
    struct protected_search search = {arena,
                                      &all->profile.mounts,
                                      path,
                                      folder,
                                      facts->depth,
                                      .is_engine_volume = facts->depth == SEARCH_VOLUME && is_engine_file,
                                      .leftovers = &leftovers,
                                      .found = &facts->found};
    search.finds_programs =
        all->profile.user == USER_SAME_IDS &&
        (!is_engine_file || mount_is_top(folder) || !survey_is_closed_to_host_users(arena, path));
    protected_search(&search);
    list_each (socket, facts->found.sockets)
        strings_add(arena, is_leftover(&search, *socket) ? &facts->leftover_sockets : &facts->sockets,
                    *socket);
    if (is_engine_file)
        return;

    struct strings credentials = survey_credentials(arena, folder, path);
    list_each (name, credentials)
        if (!is_leftover(&search, *name))
            facts->credential_folder = *name;
    if (facts->depth == SEARCH_WORKSPACE && all->profile.mounts.protect_defaults && !facts->checkout &&
        protected_find(&facts->found, ".git"))
        facts->git_directory = git_directory_of(arena, path);
}

void survey_across_binds(const struct survey *survey, struct facts *facts)
{
    list_each (from, facts->sources)
        list_each (to, facts->sources) {
            const struct source *source =
                to != from && to->depth > SEARCH_SOCKETS && from->found.elsewhere.count
                    ? sources_open(survey->arena, survey->sources, to->path, UNREAD_ERROR)
                    : NULL;
            if (!source)
                continue;
            struct protected_search search = {survey->arena,      &facts->profile.mounts,
                                              to->names.items[0], source->fd,
                                              to->depth,          .found = &to->found};
            list_each (path, from->found.elsewhere)
                if (!text_is_empty(path_below(*path, search.path)))
                    protected_follow(&search, *path, PROTECTED_PLAIN);
            protected_follow_pending(&search);
        }
}
