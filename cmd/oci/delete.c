#include <errno.h>

#include "cmd/oci/verbs.h"
#include "runtime/lifecycle/lifecycle.h"

static int delete_container(struct invocation *invocation, struct error *err)
{
    bool force = false;
    const struct option_spec options[] = {
        {"force", 'f', OPTION_FLAG, &force, NULL, "delete it even if it is running, damaged or already gone"},
        {0},
    };
    struct strings operands;
    auto_container struct container container = NO_CONTAINER;
    if (verb_parse(invocation, options, &operands, err) < 0)
        return -1;
    if (container_open(&invocation->runtime, operands.items[0], force ? CONTAINER_SALVAGE : CONTAINER_LOCK,
                       &container, err) < 0)
        return force && err->code == ENOENT ? 0 : -1;

    enum container_status status = force ? STATUS_STOPPED : container_status(&container);
    if (status == STATUS_RUNNING || status == STATUS_PAUSED)
        return error_set(err,
                         "cannot delete container %s that is not stopped: %s; kill it first, or use --force",
                         container.id, container_status_name(status));
    return lifecycle_destroy(&container, err);
}

const struct verb delete_verb = {"delete", "ID", "Remove a stopped container and free its resources",
                                 1,        1,    .run = delete_container};
