#include "cmd/oci/verbs.h"
#include "runtime/lifecycle/lifecycle.h"

static int resume_container(struct invocation *invocation, struct error *err)
{
    struct strings operands;
    auto_container struct container container = NO_CONTAINER;
    if (verb_parse(invocation, NULL, &operands, err) < 0 ||
        container_open(&invocation->runtime, operands.items[0], CONTAINER_LOCK, &container, err) < 0)
        return -1;
    return lifecycle_resume(&container, err);
}

const struct verb resume_verb = {"resume", "ID", "Let a paused container go on",
                                 1,        1,    .run = resume_container};
