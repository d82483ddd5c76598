/* start, pause and resume, which take no flags and only move a container to another status. */
#include "cmd/oci/verbs.h"
#include "runtime/lifecycle/lifecycle.h"

static int change_status(struct invocation *invocation, struct error *err)
{
    struct strings operands;
    auto_container struct container container = NO_CONTAINER;
    if (verb_parse(invocation, NULL, &operands, err) < 0 ||
        container_open(&invocation->runtime, operands.items[0], CONTAINER_LOCK, &container, err) < 0)
        return -1;
    if (invocation->verb == &start_verb)
        return lifecycle_start(&container, err);
    return invocation->verb == &pause_verb ? lifecycle_pause(&container, err)
                                           : lifecycle_resume(&container, err);
}

const struct verb start_verb = {"start", "ID", "Run the program of a created container",
                                1,       1,    .run = change_status};
const struct verb pause_verb = {"pause", "ID", "Freeze every process of a container",
                                1,       1,    .run = change_status};
const struct verb resume_verb = {"resume", "ID", "Resume a paused container", 1, 1, .run = change_status};
