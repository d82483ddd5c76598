#include "specs/base/path.h"
#include "specs/oci.h"

static void unset_if_empty(const char **text)
{
    if (text_is_empty(*text))
        *text = NULL;
}

/*
 * Engines written in Go send "" for a value that they mean to leave out. Turn those into NULL, so that the
 * rest of the runtime has one case to check.
 */
static void normalise(struct arena *arena, const char *bundle, struct oci_config *config)
{
    struct oci_linux *linux = &config->linux;
    config->root.path = path_from(arena, bundle, config->root.path);
    unset_if_empty(&config->hostname);
    unset_if_empty(&config->domainname);
    unset_if_empty(&linux->cgroups_path);
    unset_if_empty(&linux->rootfs_propagation);
    unset_if_empty(&linux->mount_label);
    list_each (entry, linux->namespaces)
        unset_if_empty(&entry->path);
    list_each (mount, config->mounts) {
        mount->place = arena_format(arena, "mounts[%zu]", list_index(config->mounts, mount));
        unset_if_empty(&mount->source);
        unset_if_empty(&mount->type);
        if (*mount->destination)
            mount->destination = path_clean(arena, mount->destination);
        if (oci_mount_is_bind(mount) && mount->source)
            mount->source = path_from(arena, bundle, mount->source);
    }
    list_each (device, linux->devices)
        device->path = path_clean(arena, device->path);
    if (linux->seccomp && text_is_empty(linux->seccomp->default_action) && !linux->seccomp->syscalls.count)
        linux->seccomp = NULL;
    oci_resources_drop_zeros(&linux->resources, config->oci_version);
}

static int check_namespaces(const struct oci_config *config, struct error *err)
{
    list_each (entry, config->linux.namespaces) {
        size_t index = list_index(config->linux.namespaces, entry);
        if (!text_is_one_of(entry->type, "pid network mount ipc uts user cgroup time"))
            return error_set(err, "linux.namespaces[%zu].type: unknown namespace \"%.80s\"", index,
                             entry->type);
        if (oci_namespace_find(config, entry->type) != entry)
            return error_set(err, "linux.namespaces[%zu]: \"%s\" is listed twice", index, entry->type);
        if (entry->path && entry->path[0] != '/')
            return error_set(err, "linux.namespaces[%zu].path: must be an absolute path", index);
    }

    const struct oci_linux *linux = &config->linux;
    const struct {
        bool is_used;
        const char *member, *type;
    } needs[] = {
        {config->hostname, "hostname", "uts"},
        {config->domainname, "domainname", "uts"},
        {linux->uid_mappings.count, "linux.uidMappings", "user"},
        {linux->gid_mappings.count, "linux.gidMappings", "user"},
        {linux->time_offsets.count, "linux.timeOffsets", "time"},
        {linux->net_devices.count, "linux.netDevices", "network"},
    };
    array_each (need, needs)
        if (need->is_used && !oci_namespace_find(config, need->type))
            return error_set(err, "%s: needs a \"%s\" entry in linux.namespaces", need->member, need->type);
    if (linux->time_offsets.count && !oci_namespace_is_new(config, "time"))
        return error_set(err, "linux.timeOffsets: the clocks of a joined time namespace cannot be set");
    if (oci_namespace_is_new(config, "user") && !(linux->uid_mappings.count && linux->gid_mappings.count))
        return error_set(err, "linux.uidMappings: a new user namespace needs uidMappings and gidMappings");
    return 0;
}

static int check_mounts(const struct oci_config *config, struct error *err)
{
    list_each (mount, config->mounts) {
        size_t index = list_index(config->mounts, mount);
        if (!*mount->destination || text_is(mount->destination, "/"))
            return error_set(err, "mounts[%zu].destination: must name a place below the root", index);
        if (oci_mount_is_bind(mount) && !mount->source)
            return error_set(err, "mounts[%zu].source: missing, but a bind needs it", index);
        if (!oci_mount_is_bind(mount) && !mount->type)
            return error_set(err, "mounts[%zu].type: missing; name a file system or add the option \"bind\"",
                             index);
        if (!mount->uid_mappings.count != !mount->gid_mappings.count)
            return error_set(err, "mounts[%zu]: uidMappings and gidMappings must be given together", index);
    }
    return 0;
}

static int check_devices(const struct oci_linux *linux, struct error *err)
{
    list_each (device, linux->devices)
        if (!text_is_one_of(device->type, "c b u p"))
            return error_set(err, "linux.devices[%zu].type: expected \"c\", \"b\", \"u\" or \"p\"",
                             list_index(linux->devices, device));
    list_each (rule, linux->resources.devices) {
        size_t index = list_index(linux->resources.devices, rule);
        if (!text_is_empty(rule->type) && !text_is_one_of(rule->type, "a b c"))
            return error_set(err, "linux.resources.devices[%zu].type: expected \"a\", \"b\" or \"c\"", index);
        if (rule->access && rule->access[strspn(rule->access, "rwm")])
            return error_set(err, "linux.resources.devices[%zu].access: expected letters of \"rwm\"", index);
    }
    return 0;
}

int oci_config_validate(struct arena *arena, const char *bundle, struct oci_config *config, struct error *err)
{
    if (!text_after(config->oci_version, "1."))
        return error_set(err, "ociVersion: expected a 1.x version, got \"%.80s\"", config->oci_version);
    if (!*config->root.path)
        return error_set(err, "root.path: must not be empty");
    normalise(arena, bundle, config);
    if (oci_process_validate(&config->process, err) < 0 || check_namespaces(config, err) < 0 ||
        check_mounts(config, err) < 0 || check_devices(&config->linux, err) < 0)
        return -1;
    return 0;
}
