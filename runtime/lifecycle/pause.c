#include "runtime/lifecycle/lifecycle.h"

int lifecycle_pause(const struct container *container, struct error *err)
{
    enum container_status status = container_status(container);
    if (status == STATUS_PAUSED)
        return error_set(err, "container %s is paused already", container->id);
    if (status == STATUS_STOPPED)
        return error_set(err, "cannot pause %s: container not running", container->id);
    return cgroup_freeze(&container->record.cgroup, true, err);
}

int lifecycle_resume(const struct container *container, struct error *err)
{
    if (container_status(container) != STATUS_PAUSED)
        return error_set(err, "cannot resume %s: container not paused", container->id);
    return cgroup_freeze(&container->record.cgroup, false, err);
}
