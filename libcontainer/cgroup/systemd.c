#include "libcontainer/cgroup/systemd.h"

#include <unistd.h>

#include "libcontainer/cgroup/folder.h"
#include "libcontainer/cgroup/hierarchy.h"
#include "specs/base/path.h"

#define UNIT_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.\\-"

static bool is_unit_name(const char *name)
{
    return strlen(name) < 256 && !name[strspn(name, UNIT_CHARACTERS)];
}

/* A dash nests: "a-b.slice" is at "/a.slice/a-b.slice". NULL if it is no slice's name. */
static const char *slice_path(struct arena *arena, const char *slice)
{
    if (text_is(slice, "-.slice"))
        return "";
    if (!is_unit_name(slice) || !text_ends_with(slice, ".slice") || strchr("-.", slice[0]) ||
        strstr(slice, "--") || strstr(slice, "-.slice"))
        return NULL;
    struct text path = text_new(arena);
    for (const char *dash = slice; (dash = strchr(dash, '-')); dash++)
        text_add_format(&path, "/%.*s.slice", (int)(dash - slice), slice);
    text_add_format(&path, "/%s", slice);
    return path.bytes;
}

/* systemd puts a "_" before a name that could be taken for a control file, so its directory is elsewhere. */
static bool would_be_escaped(struct arena *arena, const char *path)
{
    split_each (name, arena, path, '/') {
        const char *stem = arena_copy(arena, name, (size_t)(strrchr(name, '.') - name));
        if (strchr("_.", *name) || text_after(name, "cgroup.") ||
            text_is_one_of(stem, "cpu cpuacct cpuset io blkio memory devices pids") ||
            text_after(stem, "bpf-"))
            return true;
    }
    return false;
}

int systemd_plan(struct arena *arena, const struct cgroup_request *request, struct cgroup *cgroup,
                 const char **path, struct error *err)
{
    const char *given = request->path ? request->path : arena_format(arena, ":agentrt:%s", request->id);
    const char *first = strchr(given, ':'), *last = strrchr(given, ':');
    if (!first || strchr(first + 1, ':') != last || !last[1])
        return error_set(err, "with --systemd-cgroup, expected \"SLICE:PREFIX:NAME\", got \"%.200s\"", given);

    const char *slice = arena_copy(arena, given, (size_t)(first - given));
    if (!*slice)
        slice = request->is_rootless ? "user.slice" : "system.slice";
    const char *parent = slice_path(arena, slice);
    if (!parent)
        return error_set(err, "expected a slice such as \"machine.slice\", got \"%.200s\"", slice);

    int prefix = (int)(last - first - 1);
    const char *unit = arena_format(arena, "%.*s%s%s.scope", prefix, first + 1, prefix ? "-" : "", last + 1);
    *path = arena_format(arena, "%s/%s", parent, unit);
    if (!is_unit_name(unit) || text_ends_with(given, ".slice") || would_be_escaped(arena, *path))
        return error_set(err, "systemd cannot make a scope at \"%.300s\"; choose plainer names", *path);

    const char *manager = "";
    if (request->is_rootless && bus_manager_cgroup(arena, true, &manager, err) < 0)
        return -1;
    *path = arena_format(arena, "%s%s", manager, *path);
    cgroup->systemd_unit = unit;
    cgroup->systemd_slice = slice;
    cgroup->systemd_user_bus = request->is_rootless;
    return 0;
}

const char *systemd_manager_folder(struct arena *arena, const struct cgroup *cgroup)
{
    const char *folder = path_parent(arena, cgroup_v2_folder(cgroup));
    while (text_ends_with(folder, ".slice"))
        folder = path_parent(arena, folder);
    return folder;
}

/*
 * On v1, when a slice starts or stops using a controller, systemd pulls the processes of its scopes up
 * into the slice's own group, out from under their limits. So the scope uses each from the start.
 */
static int claim_v1_controllers(struct arena *arena, struct properties *properties, struct error *err)
{
    static const char *const names[] = {"BlockIOAccounting", "CPUAccounting", "MemoryAccounting",
                                        "TasksAccounting"};
    array_each (name, names)
        *list_add(arena, properties) = (struct property){*name, PROPERTY_BOOLEAN, .number = true};
    return systemd_device_properties(arena, &(struct device_filter){.allows_by_default = true}, properties,
                                     err);
}

int systemd_start(const struct cgroup *cgroup, const struct limits *limits, pid_t pid, struct error *err)
{
    const struct property basics[] = {
        {"Description", PROPERTY_STRING, .string = "agentrt container"},
        {"Slice", PROPERTY_STRING, .string = cgroup->systemd_slice},
        {"PIDs", PROPERTY_PID, .number = (uint64_t)pid},
        /* Gives the scope every controller, and keeps systemd out of the groups below it. */
        {"Delegate", PROPERTY_BOOLEAN, .number = true},
        /* At shutdown, the engine stops its containers. */
        {"DefaultDependencies", PROPERTY_BOOLEAN, .number = false},
        /* A failed unit would otherwise keep its name taken. */
        {"CollectMode", PROPERTY_STRING, .string = "inactive-or-failed"},
    };
    struct properties properties = {0};
    array_each (property, basics)
        *list_add(limits->arena, &properties) = *property;
    /* This one can only be given at the start. */
    list_each (limit, limits->writes)
        if (text_is(limit->file, "memory.oom.group") && text_is(limit->value, "1"))
            *list_add(limits->arena, &properties) =
                (struct property){"OOMPolicy", PROPERTY_STRING, .since = 253, .string = "kill"};
    if (!cgroup_is_unified(cgroup) && claim_v1_controllers(limits->arena, &properties, err) < 0)
        return -1;
    if (systemd_limit_properties(limits, &properties, err) < 0)
        return -1;
    if (bus_start_unit(cgroup->systemd_user_bus, cgroup->systemd_unit, &properties, err) < 0)
        return error_context(err, "start %s", cgroup->systemd_unit);
    return 0;
}

int systemd_join_manager(const struct cgroup *cgroup, struct error *err)
{
    auto_arena struct arena arena = {0};
    if (path_below(hierarchy_v2_folder_of(&arena, "self"), systemd_manager_folder(&arena, cgroup)))
        return 0;
    struct properties properties = {0};
    *list_add(&arena, &properties) = (struct property){"PIDs", PROPERTY_PID, .number = (uint64_t)getpid()};
    *list_add(&arena, &properties) =
        (struct property){"CollectMode", PROPERTY_STRING, .string = "inactive-or-failed"};
    const char *unit = arena_format(&arena, "agentrt-exec-%d.scope", getpid());
    return bus_start_unit(true, unit, &properties, err) < 0 ? error_context(err, "start %s", unit) : 0;
}

int systemd_stop(const struct cgroup *cgroup, struct error *err)
{
    if (bus_stop_unit(cgroup->systemd_user_bus, cgroup->systemd_unit, err) < 0)
        return error_context(err, "stop %s", cgroup->systemd_unit);
    return 0;
}

static int set_properties(const struct cgroup *cgroup, const struct properties *properties, struct error *err)
{
    if (properties->count > 0 &&
        bus_set_properties(cgroup->systemd_user_bus, cgroup->systemd_unit, properties, err) < 0)
        return error_context(err, "change %s", cgroup->systemd_unit);
    return 0;
}

int systemd_set_limits(const struct cgroup *cgroup, const struct limits *limits, struct error *err)
{
    struct properties properties = {0};
    if (systemd_limit_properties(limits, &properties, err) < 0)
        return -1;
    return set_properties(cgroup, &properties, err);
}

int systemd_set_devices(const struct cgroup *cgroup, const struct device_filter *filter, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct properties properties = {0};
    if (systemd_device_properties(&arena, filter, &properties, err) < 0)
        return -1;
    return set_properties(cgroup, &properties, err);
}
