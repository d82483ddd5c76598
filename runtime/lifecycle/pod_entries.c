#include "runtime/lifecycle/pod_entries.h"

#include <unistd.h>

#include "specs/base/fd.h"
#include "specs/base/file.h"

#define MARK                                                                                                 \
    "allowed" /* an empty file, so that a container without entries costs the others one system call */

int pod_entries_mark(const struct container *container, struct error *err)
{
    return file_replace(container->folder, MARK, "", 0, 0600, err);
}

static bool load_member(const struct network_request *request, const char *id, struct saved_plan *plan)
{
    const struct runtime *runtime = request->container->runtime;
    auto_container struct container other = NO_CONTAINER;
    return !text_is(id, request->container->id) &&
           access(arena_format(runtime->arena, "%s/%s/" MARK, runtime->root, id), F_OK) == 0 &&
           container_open(runtime, id, CONTAINER_READ, &other, UNREAD_ERROR) == 0 &&
           container_is_in_network(&other, request->namespace) &&
           saved_plan_load(&other, plan, UNREAD_ERROR) == 0;
}

bool pod_entries_add(const struct network_request *request, struct saved_plan *plan)
{
    struct arena *arena = request->container->runtime->arena;
    struct strings ids = {0}, added = {0};
    ignore_result(container_ids(request->container->runtime, &ids, UNREAD_ERROR));
    list_each (id, ids) {
        struct saved_plan other;
        if (!load_member(request, *id, &other))
            continue;
        list_each (entry, other.also_allowed)
            if (!strings_contain(&plan->profile.network.allow, *entry))
                strings_add_once(arena, &added, *entry);
    }
    if (!added.count)
        return false;

    struct strings all = {0};
    list_append(arena, &all, plan->profile.network.allow);
    list_append(arena, &all, added);
    plan->profile.network.allow = all;
    return true;
}
