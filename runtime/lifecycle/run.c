#include "runtime/lifecycle/run.h"

#include <errno.h>

#include "runtime/lifecycle/foreground.h"
#include "runtime/lifecycle/lifecycle.h"
#include "specs/base/fd.h"
#include "specs/base/log.h"

static int remove_container(struct container *container, struct error *err)
{
    if (container_lock(container, err) < 0)
        return err->code == ENOENT ? 0 : -1; /* someone else was quicker */
    return lifecycle_destroy(container, err);
}

int lifecycle_run(struct creation *creation, bool keep, struct error *err)
{
    bool stays = !creation->handover.is_detached;
    auto_close int signals = -1;
    if ((stays && foreground_begin(&signals, err) < 0) || lifecycle_create(creation, err) < 0)
        return -1;

    if (lifecycle_start(&creation->container, err) < 0) {
        struct error cleanup;
        launch_abort(&creation->launch);
        handover_undo(&creation->handover);
        if (remove_container(&creation->container, &cleanup) < 0)
            log_warning("%s", cleanup.message);
        return -1;
    }
    launch_reap_restorer(&creation->launch);
    if (!stays)
        return 0;
    int code = foreground_wait(&creation->launch, signals, 0);
    return keep || remove_container(&creation->container, err) == 0 ? code : -1;
}
