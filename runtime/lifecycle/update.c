#include "runtime/lifecycle/guard.h"
#include "runtime/lifecycle/lifecycle.h"

int lifecycle_update(const struct container *container, struct oci_resources *update, struct error *err)
{
    const struct runtime *runtime = container->runtime;
    if (container_status(container) == STATUS_STOPPED)
        return error_set(err, "cannot update %s: container not running", container->id);

    /* Engines repeat their own rules here, without those that were added at create. */
    update->devices = (struct oci_device_rules){0};
    struct oci_config config;
    struct oci_resources *current = &config.linux.resources;
    if (container_load_config(container, &config, err) < 0 ||
        (runtime->guard && runtime->guard->admit_update(container, current, update, err) < 0))
        return -1;
    if (cgroup_update(&container->record.cgroup, update, err) < 0)
        return -1;

    /* The next update is judged against these. Decoding keeps what the update leaves out, but for maps. */
    list_each (entry, current->unified)
        if (!string_map_get(&update->unified, entry->key))
            string_map_set(runtime->arena, &update->unified, entry->key, entry->value);
    const struct json *changes = shape_encode(runtime->arena, &oci_resources_shape, update);
    if (shape_decode(runtime->arena, &oci_resources_shape, changes, NULL, current, err) < 0 ||
        container_save_config(container, &config, err) < 0)
        return -1;
    return runtime->guard ? runtime->guard->after_update(container, current, err) : 0;
}
