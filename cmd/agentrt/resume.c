/*
 * runc's resume, which also finds an engine's container that an alert has paused. The engine knows nothing of
 * that pause and will not undo it, so a person must, who has only the name or the short id.
 */
#include <errno.h>

#include "cmd/agentrt/verbs.h"
#include "runtime/history/lookup.h"
#include "runtime/lifecycle/lifecycle.h"

static bool has_pausing_alert(const struct history *history)
{
    for (const struct json *denial = history->denials->first; denial; denial = denial->next)
        if (text_is(json_member_string(denial, "event"), "alert") &&
            text_is(json_member_string(denial, "action"), "pause"))
            return true;
    return history->omission || history->lacks_start; /* it may be among those that are missing */
}

/* `err` already says that the state root has no such container, which stands if no other root has it. */
static int find_elsewhere(const struct runtime *runtime, const char *name, struct container *container,
                          struct error *err)
{
    struct history history;
    container_close(container);
    if (lookup_container(runtime, name, container, &history, UNREAD_ERROR) < 0 || container->folder < 0 ||
        text_is(container->runtime->root, runtime->root))
        return -1;
    /* An engine that has paused it would go on taking it for paused. */
    if (!has_pausing_alert(&history))
        return error_set(err, "no alert has paused container %.200s; if its engine has, resume it there",
                         name);
    return container_lock(container, err);
}

static int resume(struct invocation *invocation, struct error *err)
{
    const struct runtime *runtime = &invocation->runtime;
    struct strings operands;
    auto_container struct container container = NO_CONTAINER;
    if (verb_parse(invocation, NULL, &operands, err) < 0)
        return -1;
    if (container_open(runtime, operands.items[0], CONTAINER_LOCK, &container, err) < 0) {
        /* Whoever gives --root means the containers of that root alone. */
        bool may_search = err->code == ENOENT && text_is(runtime->root, USUAL_ROOT);
        if (!may_search || find_elsewhere(runtime, operands.items[0], &container, err) < 0)
            return -1;
    }
    return lifecycle_resume(&container, err);
}

const struct verb searching_resume_verb = {"resume", "ID", "Resume a paused container", 1, 1, .run = resume};
