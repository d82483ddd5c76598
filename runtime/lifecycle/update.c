#include "runtime/lifecycle/agent_folder.h"
#include "runtime/lifecycle/lifecycle.h"
#include "runtime/lifecycle/supervision.h"

int lifecycle_update(const struct container *container, struct oci_resources *update, struct error *err)
{
    const struct runtime *runtime = container->runtime;
    struct oci_config config;
    struct saved_plan saved;
    if (container_status(container) == STATUS_STOPPED)
        return error_set(err, "cannot update %s: container not running", container->id);
    if (container_load_config(container, &config, err) < 0 ||
        (!runtime->is_bare && saved_plan_load(container, &saved, err) < 0))
        return -1;

    const struct plan *plan = plan_update(runtime->arena, runtime->is_bare ? NULL : &saved, config, *update);
    if (supervision_check(container, "update", plan, err) < 0 ||
        cgroup_update(&container->record.cgroup, &plan->changed_limits, err) < 0 ||
        container_save_config(container, &plan->config, err) < 0)
        return -1;
    if (runtime->is_bare)
        return 0;
    const struct oci_resources *limits = &plan->config.linux.resources;
    return supervision_record_update(container, &saved, limits, err) < 0
               ? -1
               : agent_folder_show_limits(container, &saved, limits, err);
}
