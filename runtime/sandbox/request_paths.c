#include "runtime/sandbox/request_paths.h"

#include <unistd.h>

#include "libcontainer/rootfs/overlay.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/path.h"

/* Each host path that the flags name, with its flag as the key. */
static struct string_map paths_of(struct arena *arena, const struct sandbox_request *request)
{
    const struct string_entry single[] = {
        {"workspace", request->workspace},     {"rootfs", request->rootfs},
        {"review", request->review},           {"policy", request->policy},
        {"record", request->recording.record}, {"replay", request->recording.replay}};
    struct string_map paths = {0};
    list_each (entry, request->read_only)
        *list_add(arena, &paths) = (struct string_entry){"ro", request_split_path(arena, *entry).source};
    list_each (entry, request->writable)
        *list_add(arena, &paths) = (struct string_entry){"rw", request_split_path(arena, *entry).source};
    array_each (path, single)
        if (!text_is_empty(path->value))
            *list_add(arena, &paths) = *path;
    return paths;
}

static struct strings links_to(struct arena *arena, const char *path)
{
    struct strings links = {0};
    file_resolve(arena, path, &links);
    return links;
}

static int refuse_link(struct arena *arena, const struct string_entry *path, const char *link,
                       struct error *err)
{
    const char *target = file_resolve(arena, path->value, &(struct strings){0});
    return error_set(err, "--%s %s: a sandbox could have planted the symlink %s; if you mean %s, name that",
                     path->key, path->value, text_printable(arena, link), text_printable(arena, target));
}

void request_note_links(struct session *session, const struct sandbox_request *given)
{
    struct arena *arena = session->runtime->arena;
    struct string_map paths = paths_of(arena, given);
    list_each (path, paths) {
        struct strings links = links_to(arena, path->value);
        list_each (link, links)
            strings_add_once(arena, &session->record.links, *link);
    }
}

/* Any other sandbox may have had a directory on the way as its workspace since the path was stored. */
static int check_stored_path(const struct session *session, const struct string_entry *path,
                             struct error *err)
{
    struct arena *arena = session->runtime->arena;
    struct strings links = links_to(arena, path->value);
    if (*path->value != '/')
        return error_set(err, "%s/session.json: %s: expected an absolute path, got \"%.200s\"", session->path,
                         path->key, path->value);
    list_each (link, links)
        if (!strings_contain(&session->record.links, *link))
            return refuse_link(arena, path, *link, err);
    /* Two of these are made anew, and the others have a message of their own. */
    if (text_is_one_of(path->key, "review record policy replay") || access(path->value, F_OK) == 0)
        return 0;
    return error_set(
        err,
        "session %s has --%s %s, which is gone (%s); put it back, or give --reset with the flags that you want",
        session->name, path->key, path->value, strerror(errno));
}

int request_check_stored_paths(const struct session *session, const struct sandbox_request *request,
                               struct error *err)
{
    struct string_map paths = paths_of(session->runtime->arena, request);
    list_each (path, paths)
        if (check_stored_path(session, path, err) < 0)
            return -1;
    return 0;
}

static int check_way(struct arena *arena, const struct string_entry *path, const struct strings *written,
                     const struct sandbox_request *request, struct error *err)
{
    struct strings links = {0};
    const char *real = file_resolve(arena, path->value, &links);
    list_each (shown, request->paths)
        if (text_is(shown->source, path->value))
            shown->real = real;
    list_each (link, links)
        list_each (folder, *written)
            if (!text_is_empty(path_below(*link, *folder)))
                return refuse_link(arena, path, *link, err);
    return 0;
}

/* If the place lies in `writable`, a symlink there would choose where on the host the mount point is made. */
static int check_place(struct arena *arena, const char *place, struct shown_path writable, struct error *err)
{
    const char *rest = writable.source ? path_below(place, writable.place) : NULL;
    if (text_is_empty(rest))
        return 0;
    const char *top = file_resolve(arena, writable.source, &(struct strings){0});
    struct strings links = links_to(arena, path_from(arena, top, rest));
    /* A directory that is closed to us is open to the mount, and could hide one. */
    if (faccessat(AT_FDCWD, path_from(arena, top, rest), F_OK, AT_SYMLINK_NOFOLLOW) < 0 && errno == EACCES)
        return error_errno(err, "check the way to %s in %s", place, top);
    return links.count
               ? error_set(
                     err,
                     "a sandbox could have planted the symlink %s, which would move the mount at %s; remove it, or choose another place",
                     text_printable(arena, links.items[0]), place)
               : 0;
}

static int check_places(struct arena *arena, const struct sandbox_request *request, struct error *err)
{
    const struct shown_path workspace = {request->workspace, .place = sandbox_workspace_inside(request)};
    list_each (path, request->paths) {
        if (check_place(arena, path->place, workspace, err) < 0)
            return -1;
        list_each (outer, request->paths)
            if (outer->is_writable && check_place(arena, path->place, *outer, err) < 0)
                return -1;
    }
    return 0;
}

int request_check_review_places(struct arena *arena, const struct sandbox_request *request,
                                const char *review, struct error *err)
{
    const struct shown_path changes = {path_from(arena, review, OVERLAY_UPPER),
                                       .place = sandbox_workspace_inside(request)};
    list_each (path, request->paths)
        if (check_place(arena, path->place, changes, err) < 0)
            return -1;
    return 0;
}

/* Its record says where `apply` writes, and what is protected there. The review checks its own workspace. */
static int check_review_apart(const struct sandbox_request *request, const struct strings *written,
                              struct error *err)
{
    const char *review = request->review;
    list_each (folder, *written)
        if (!text_is_empty(review) && !text_is(*folder, request->workspace) &&
            (path_below(review, *folder) || path_below(*folder, review)))
            return error_set(err,
                             "--review %s: by writing to %s, the command could change the review itself; "
                             "keep the review elsewhere",
                             review, *folder);
    return 0;
}

/* The floor keeps the policy file from this run, but knows nothing of earlier ones. */
static int check_policy_apart(struct arena *arena, const char *policy, const struct strings *written,
                              struct error *err)
{
    list_each (folder, *written)
        if (policy && path_below(file_resolve(arena, policy, &(struct strings){0}), *folder))
            return error_set(
                err, "--policy %s: an earlier run could write to %s; read the file, and move it out of there",
                policy, *folder);
    return 0;
}

int request_check_paths(struct arena *arena, const struct sandbox_request *request, struct strings *written,
                        struct error *err)
{
    if (check_policy_apart(arena, request->policy, written, err) < 0)
        return -1;
    if (request->workspace)
        strings_add_once(arena, written, request->workspace);
    list_each (path, request->paths)
        if (path->is_writable)
            strings_add_once(arena, written, file_resolve(arena, path->source, &(struct strings){0}));

    struct string_map paths = paths_of(arena, request);
    list_each (path, paths)
        if (check_way(arena, path, written, request, err) < 0)
            return -1;
    return check_places(arena, request, err) < 0 ? -1 : check_review_apart(request, written, err);
}

static int check_opened(struct arena *arena, const struct sources *opened, const char *path, const char *real,
                        struct error *err)
{
    list_each (source, *opened)
        if (text_is((*source)->path, path) && !text_is(fd_path(arena, (*source)->fd), real))
            return error_set(
                err, "%s changed while the sandbox was starting; check what it is now, and try again", path);
    return 0;
}

int request_check_sources(struct arena *arena, const struct sandbox_request *request,
                          const struct sources *opened, struct error *err)
{
    list_each (path, request->paths)
        if (check_opened(arena, opened, path->source, path->real ? path->real : path->source, err) < 0)
            return -1;
    const char *workspace = request->workspace;
    return workspace ? check_opened(arena, opened, workspace, path_clean(arena, workspace), err) : 0;
}
