#include "specs/oci.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "specs/base/file.h"
#include "specs/base/path.h"

#define F(member, key, shape) FIELD(T, member, key, shape, 0)
#define REQUIRED(member, key, shape) FIELD(T, member, key, shape, FIELD_REQUIRED)
#define ALWAYS(member, key, shape) FIELD(T, member, key, shape, FIELD_ALWAYS)
#define ERRNO_VALUE OPTIONAL_INTEGER(0, UINT16_MAX)
#define ABSOLUTE_PATH CHECKED_STRING(check_absolute)

static int check_absolute(const char *path, struct error *err)
{
    return *path == '/' ? 0 : error_set(err, "must be an absolute path");
}

/* clang-format off */
#define T struct oci_id_mapping
const struct shape oci_id_mapping_shape = OBJECT_SHAPE(T,
    REQUIRED(container_id, "containerID", &oci_id_shape),
    REQUIRED(host_id, "hostID", &oci_id_shape),
    REQUIRED(size, "size", INTEGER(uint32_t, 1, UINT32_MAX)));
#undef T

#define T struct oci_mount
const struct shape oci_mount_shape = OBJECT_SHAPE(T,
    REQUIRED(destination, "destination", &string_shape),
    F(type, "type", &string_shape),
    F(source, "source", &string_shape),
    F(options, "options", &strings_shape),
    F(uid_mappings, "uidMappings", ARRAY_OF(&oci_id_mapping_shape)),
    F(gid_mappings, "gidMappings", ARRAY_OF(&oci_id_mapping_shape)));
#undef T

#define T struct oci_hook
static const struct shape hook = OBJECT_SHAPE(T,
    REQUIRED(path, "path", ABSOLUTE_PATH),
    F(args, "args", &strings_shape),
    F(env, "env", &strings_shape),
    F(timeout, "timeout", OPTIONAL_INTEGER(1, INT32_MAX / 1000)));
#undef T

#define T struct oci_hooks
const struct shape oci_hooks_shape = OBJECT_SHAPE(T,
    F(prestart, "prestart", ARRAY_OF(&hook)),
    F(create_runtime, "createRuntime", ARRAY_OF(&hook)),
    F(create_container, "createContainer", ARRAY_OF(&hook)),
    F(start_container, "startContainer", ARRAY_OF(&hook)),
    F(poststart, "poststart", ARRAY_OF(&hook)),
    F(poststop, "poststop", ARRAY_OF(&hook)));
#undef T

#define T struct oci_namespace
static const struct shape namespace = OBJECT_SHAPE(T,
    REQUIRED(type, "type", &string_shape),
    F(path, "path", &string_shape));
#undef T

#define T struct oci_device
static const struct shape device = OBJECT_SHAPE(T,
    REQUIRED(path, "path", &string_shape),
    REQUIRED(type, "type", &string_shape),
    ALWAYS(major, "major", INTEGER(int64_t, 0, UINT32_MAX)),
    ALWAYS(minor, "minor", INTEGER(int64_t, 0, UINT32_MAX)),
    F(file_mode, "fileMode", OPTIONAL_INTEGER(0, UINT32_MAX)),
    F(uid, "uid", OPTIONAL_INTEGER(0, OCI_MAX_ID)),
    F(gid, "gid", OPTIONAL_INTEGER(0, OCI_MAX_ID)));
#undef T

#define T struct oci_seccomp_argument
static const struct shape seccomp_argument = OBJECT_SHAPE(T,
    REQUIRED(index, "index", INTEGER(uint32_t, 0, 5)),
    REQUIRED(value, "value", &uint64_shape),
    F(value_two, "valueTwo", &uint64_shape),
    REQUIRED(op, "op", &string_shape));
#undef T

#define T struct oci_seccomp_rule
static const struct shape seccomp_rule = OBJECT_SHAPE(T,
    REQUIRED(names, "names", &strings_shape),
    REQUIRED(action, "action", &string_shape),
    F(errno_ret, "errnoRet", ERRNO_VALUE),
    F(args, "args", ARRAY_OF(&seccomp_argument)));
#undef T

#define T struct oci_seccomp
const struct shape oci_seccomp_shape = OBJECT_SHAPE(T,
    F(default_action, "defaultAction", &string_shape),
    F(default_errno_ret, "defaultErrnoRet", ERRNO_VALUE),
    F(architectures, "architectures", &strings_shape),
    F(flags, "flags", &strings_shape),
    F(listener_path, "listenerPath", &string_shape),
    F(listener_metadata, "listenerMetadata", &string_shape),
    F(syscalls, "syscalls", ARRAY_OF(&seccomp_rule)));
#undef T

#define T struct oci_time_span
static const struct shape time_span = OBJECT_SHAPE(T,
    F(secs, "secs", &int64_shape),
    F(nanosecs, "nanosecs", INTEGER(uint32_t, 0, 999999999)));
#undef T

#define T struct oci_net_device_target
static const struct shape net_device_target = OBJECT_SHAPE(T, F(name, "name", &string_shape));
#undef T

#define T struct oci_intel_rdt
static const struct shape intel_rdt = OBJECT_SHAPE(T,
    F(clos_id, "closID", &string_shape),
    F(schemata, "schemata", &strings_shape),
    F(l3_cache_schema, "l3CacheSchema", &string_shape),
    F(mem_bw_schema, "memBwSchema", &string_shape),
    F(enable_monitoring, "enableMonitoring", &bool_shape));
#undef T

#define T struct oci_memory_policy
static const struct shape memory_policy = OBJECT_SHAPE(T,
    REQUIRED(mode, "mode", &string_shape),
    F(nodes, "nodes", &string_shape),
    F(flags, "flags", &strings_shape));
#undef T

#define T struct oci_personality
static const struct shape personality = OBJECT_SHAPE(T,
    REQUIRED(domain, "domain", &string_shape),
    F(flags, "flags", &strings_shape));
#undef T

#define T struct oci_linux
static const struct shape linux_section = OBJECT_SHAPE(T,
    F(namespaces, "namespaces", ARRAY_OF(&namespace)),
    F(uid_mappings, "uidMappings", ARRAY_OF(&oci_id_mapping_shape)),
    F(gid_mappings, "gidMappings", ARRAY_OF(&oci_id_mapping_shape)),
    F(time_offsets, "timeOffsets", MAP_OF(struct oci_time_offset, &time_span)),
    F(devices, "devices", ARRAY_OF(&device)),
    F(net_devices, "netDevices", MAP_OF(struct oci_net_device, &net_device_target)),
    F(cgroups_path, "cgroupsPath", &string_shape),
    F(resources, "resources", &oci_resources_shape),
    F(intel_rdt, "intelRdt", POINTER_TO(&intel_rdt)),
    F(memory_policy, "memoryPolicy", POINTER_TO(&memory_policy)),
    F(sysctl, "sysctl", &string_map_shape),
    F(seccomp, "seccomp", POINTER_TO(&oci_seccomp_shape)),
    F(rootfs_propagation, "rootfsPropagation", &string_shape),
    F(masked_paths, "maskedPaths", ARRAY_OF(ABSOLUTE_PATH)),
    F(readonly_paths, "readonlyPaths", ARRAY_OF(ABSOLUTE_PATH)),
    F(mount_label, "mountLabel", &string_shape),
    F(personality, "personality", POINTER_TO(&personality)));
#undef T

#define T struct oci_root
static const struct shape root = OBJECT_SHAPE(T,
    REQUIRED(path, "path", &string_shape),
    F(readonly, "readonly", &bool_shape));
#undef T

#define T struct oci_config
const struct shape oci_config_shape = OBJECT_SHAPE(T,
    REQUIRED(oci_version, "ociVersion", &string_shape),
    REQUIRED(process, "process", &oci_process_shape),
    REQUIRED(root, "root", &root),
    F(hostname, "hostname", &string_shape),
    F(domainname, "domainname", &string_shape),
    F(mounts, "mounts", ARRAY_OF(&oci_mount_shape)),
    F(hooks, "hooks", &oci_hooks_shape),
    F(annotations, "annotations", &string_map_shape),
    F(linux, "linux", &linux_section));
#undef T
/* clang-format on */

int oci_config_load(struct arena *arena, const char *bundle, struct oci_config *config, struct error *err)
{
    const char *path = path_from(arena, bundle, "config.json");
    *config = (struct oci_config){0};
    if (file_refuse_pipe(AT_FDCWD, path, err) < 0 ||
        shape_load(arena, &oci_config_shape, AT_FDCWD, path, config, err) < 0)
        return -1;
    return oci_config_validate(arena, bundle, config, err) < 0 ? error_context(err, "%s", path) : 0;
}

struct oci_namespace *oci_namespace_find(const struct oci_config *config, const char *type)
{
    list_each (entry, config->linux.namespaces)
        if (text_is(entry->type, type))
            return entry;
    return NULL;
}

bool oci_namespace_is_new(const struct oci_config *config, const char *type)
{
    const struct oci_namespace *entry = oci_namespace_find(config, type);
    return entry && !entry->path;
}

struct oci_mount oci_mount_new(struct arena *arena, const char *destination, const char *type,
                               const char *source, const char *options)
{
    return (struct oci_mount){destination, type, source, .options = strings_split(arena, options, ' ')};
}

bool oci_mount_is_bind(const struct oci_mount *mount)
{
    return text_is(mount->type, "bind") || strings_contain(&mount->options, "bind") ||
           strings_contain(&mount->options, "rbind");
}

const char *oci_mount_label(struct arena *arena, const struct oci_mount *mount)
{
    return mount->flag ? mount->flag : oci_mount_place(arena, mount);
}

const char *oci_mount_place(struct arena *arena, const struct oci_mount *mount)
{
    return mount->place ? mount->place : arena_format(arena, "mounts[%s]", mount->destination);
}

struct oci_mount *oci_mount_find(const struct oci_config *config, const char *destination)
{
    for (size_t i = config->mounts.count; i-- > 0;)
        if (text_is(config->mounts.items[i].destination, destination))
            return &config->mounts.items[i];
    return NULL;
}

bool oci_id_to_host(const struct oci_id_mappings *mappings, uint32_t id, uint32_t *host_id)
{
    *host_id = id;
    list_each (range, *mappings) {
        if (id >= range->container_id && id - range->container_id < range->size) {
            *host_id = range->host_id + (id - range->container_id);
            return true;
        }
    }
    return mappings->count == 0;
}
