#include "runtime/sandbox/image/choice.h"

#include <stdlib.h>
#include <unistd.h>

#include "runtime/sandbox/image/import.h"
#include "runtime/sandbox/snapshot_store.h"
#include "specs/base/file.h"
#include "specs/base/path.h"

/* The image that a session or a snapshot had. Both members are NULL if it had none. */
struct earlier_image {
    const char *name, *id;
    const char *changed_by; /* the session or snapshot whose changes lie over it, and fit no other; or NULL */
};

static struct earlier_image find_earlier(struct arena *arena, const struct sandbox_request *request,
                                         const struct session *session)
{
    const struct snapshot *snapshot = request->snapshot;
    struct earlier_image earlier = {0};
    bool has_run = request->session && !session->is_new;
    if (has_run)
        earlier = (struct earlier_image){session->record.flags.image, session->record.image_id, NULL};
    else if (snapshot)
        earlier = (struct earlier_image){snapshot->record.image, snapshot->record.image_id, NULL};

    if (has_run &&
        (session->container.folder >= 0 || access(path_from(arena, session->files, SESSION_ROOT), F_OK) == 0))
        earlier.changed_by = arena_format(arena, "session %s", session->name);
    if (snapshot && snapshot->roots.count) {
        earlier.id = snapshot->record.image_id;
        earlier.changed_by = arena_format(arena, "snapshot %s", snapshot->name);
    }
    return earlier;
}

/* The caller's PATH, without the directories in which a sandbox could have left a program named docker. */
static const char *safe_search_path(struct arena *arena, const struct session *session)
{
    struct strings folders = strings_split(arena, getenv("PATH") ? getenv("PATH") : USUAL_PATH, ':');
    list_remove_if(folder, &folders, **folder != '/');
    list_each (written, session->record.written)
        list_remove_if(folder, &folders,
                       path_below(file_resolve(arena, *folder, &(struct strings){0}), *written));
    return strings_join(arena, &folders, ":");
}

static int open_image(const struct runtime *runtime, const struct sandbox_request *request,
                      const struct session *session, const struct earlier_image *earlier, struct image *image,
                      struct error *err)
{
    bool stays = earlier->id && text_is(earlier->name, request->image) &&
                 (earlier->changed_by || !request->names_image);
    if (stays && image_open(runtime, earlier->id, image, err) == 0)
        return 0;
    if (stays && err->code != ENOENT)
        return -1;
    return image_import(runtime, request->image, safe_search_path(runtime->arena, session), image, err);
}

int image_adopt(const struct runtime *runtime, struct sandbox_request *request, const struct session *session,
                struct error *err)
{
    struct arena *arena = runtime->arena;
    struct earlier_image earlier = find_earlier(arena, request, session);
    struct image *image = arena_new(arena, struct image);
    *image = NO_IMAGE;
    if (request->image && open_image(runtime, request, session, &earlier, image, err) < 0)
        return error_context(err, "--image %.200s", request->image);
    if (earlier.changed_by && (earlier.id || image->id) && !text_is(earlier.id, image->id)) {
        image_close(image);
        return error_set(
            err,
            "%s has changes to %s, so its --image cannot change; leave that as it was, or begin a new session",
            earlier.changed_by,
            earlier.id ? arena_format(arena, "the image %.12s", earlier.id) : "another root");
    }
    request->unpacked = request->image ? image : NULL;
    return 0;
}
