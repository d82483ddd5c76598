#include "cmd/oci/verbs.h"
#include "runtime/lifecycle/lifecycle.h"

static int start(struct invocation *invocation, struct error *err)
{
    struct strings operands;
    auto_container struct container container = NO_CONTAINER;
    if (verb_parse(invocation, NULL, &operands, err) < 0 ||
        container_open(&invocation->runtime, operands.items[0], CONTAINER_LOCK, &container, err) < 0)
        return -1;
    return lifecycle_start(&container, err);
}

const struct verb start_verb = {"start", "ID", "Run the program of a created container", 1, 1, .run = start};
