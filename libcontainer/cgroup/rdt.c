#include "libcontainer/cgroup/rdt.h"

#include <ctype.h>
#include <errno.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "libcontainer/cgroup/folder.h"
#include "specs/base/path.h"

#define RDT_MOUNT "/sys/fs/resctrl"

/* clang-format off */
const struct shape rdt_shape = OBJECT_SHAPE(struct rdt,
    FIELD(struct rdt, group, "group", &string_shape, 0),
    FIELD(struct rdt, monitor, "monitor", &string_shape, 0),
    FIELD(struct rdt, owns_group, "ownsGroup", &bool_shape, 0));
/* clang-format on */

int rdt_plan_below(struct arena *arena, const char *mount, const struct oci_intel_rdt *config, const char *id,
                   struct rdt *rdt, struct error *err)
{
    struct rdt planned = {.owns_group = text_is_empty(config->clos_id)};
    const char *name = planned.owns_group ? id : config->clos_id;
    if (text_is(name, "/"))
        planned.group = mount;
    else if (strpbrk(name, "/\n") || text_is_one_of(name, ". .. info mon_data mon_groups"))
        return error_set(err, "linux.intelRdt.closID: \"%.80s\" cannot name a class of service", name);
    else
        planned.group = path_from(arena, mount, name);
    if (config->enable_monitoring)
        planned.monitor = arena_format(arena, "%s/mon_groups/%s", planned.group, id);

    /*
     * `delete` removes this directory by name. If it exists already it is someone else's, and we would remove
     * theirs.
     */
    const char *ours = planned.owns_group ? planned.group : planned.monitor;
    if (ours && cgroup_folder_exists(ours))
        return error_set(err, "linux.intelRdt: %s exists; remove it, or choose another container id", ours);
    *rdt = planned;
    return 0;
}

int rdt_plan(struct arena *arena, const struct oci_intel_rdt *config, const char *id, struct rdt *rdt,
             struct error *err)
{
    *rdt = (struct rdt){0};
    if (!config)
        return 0;
    struct statfs status;
    if (statfs(RDT_MOUNT, &status) < 0 || status.f_type != RDTGROUP_SUPER_MAGIC)
        return error_set(err, "linux.intelRdt: the host has no resctrl file system; mount it at " RDT_MOUNT
                              ", or remove the setting");
    return rdt_plan_below(arena, RDT_MOUNT, config, id, rdt, err);
}

/* In the spec's order, in which a later line wins. */
static struct strings schemata_lines(struct arena *arena, const struct oci_intel_rdt *config)
{
    const char *all = arena_format(
        arena, "%s\n%s\n%s", config->l3_cache_schema ? config->l3_cache_schema : "",
        config->mem_bw_schema ? config->mem_bw_schema : "", strings_join(arena, &config->schemata, "\n"));
    return strings_split(arena, all, '\n');
}

/* The kernel pads with spaces and zeros. */
static const char *unpadded(struct arena *arena, const char *text)
{
    text += strspn(text, " ");
    if (text_after(text, "0x"))
        text += 2;
    text += strspn(text, "0");
    char *copy = arena_copy(arena, text, strcspn(text, " "));
    for (char *letter = copy; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    return copy;
}

/* Lines of "L3:0=7f0;1=1f" as a map from resource and domain to value. */
static struct string_map allocations(struct arena *arena, const struct strings *lines)
{
    struct string_map map = {0};
    list_each (line, *lines) {
        size_t length = strcspn(*line, ":");
        const char *resource = unpadded(arena, arena_copy(arena, *line, length));
        struct strings domains = strings_split(arena, (*line)[length] ? *line + length + 1 : "?", ';');
        list_each (domain, domains) {
            struct strings pair = strings_split(arena, *domain, '=');
            const char *number = pair.count == 2 ? unpadded(arena, pair.items[0]) : "?";
            string_map_set(arena, &map, arena_format(arena, "%s:%s", resource, number),
                           pair.count == 2 ? unpadded(arena, pair.items[1]) : "?");
        }
    }
    return map;
}

static int check_class(struct arena *arena, const char *group, const struct strings *lines, struct error *err)
{
    const char *content = control_read(arena, group, "schemata");
    struct strings present_lines = strings_split(arena, content ? content : "", '\n');
    struct string_map wanted = allocations(arena, lines), present = allocations(arena, &present_lines);
    list_each (entry, wanted)
        if (!text_is(entry->value, string_map_get(&present, entry->key)))
            return error_set(err, "%s exists with other schemata; match them, or choose another closID",
                             group);
    return 0;
}

static int write_schemata(struct arena *arena, const char *group, const struct strings *lines,
                          struct error *err)
{
    list_each (line, *lines)
        if (control_write(group, "schemata", arena_format(arena, "%s\n", *line), err) < 0)
            return -1;
    return 0;
}

static int make_class(struct arena *arena, const struct rdt *rdt, const struct strings *lines,
                      struct error *err)
{
    if (!rdt->owns_group && cgroup_folder_exists(rdt->group))
        return check_class(arena, rdt->group, lines, err);
    if (!rdt->owns_group && lines->count == 0)
        return error_set(err, "%s is not set up; create it, or give its schemata", rdt->group);
    if (mkdir(rdt->group, 0755) < 0)
        return error_errno(err, "create %s", rdt->group);
    if (write_schemata(arena, rdt->group, lines, err) == 0)
        return 0;
    /* Left half set up, a shared class would fail the next container's check. */
    rmdir(rdt->group);
    return -1;
}

int rdt_create(const struct rdt *rdt, const struct oci_intel_rdt *config, struct error *err)
{
    if (!rdt->group)
        return 0;
    auto_arena struct arena arena = {0};
    struct strings lines = schemata_lines(&arena, config);
    if (make_class(&arena, rdt, &lines, err) < 0)
        return error_context(err, "linux.intelRdt");
    if (rdt->monitor && mkdir(rdt->monitor, 0755) < 0)
        return error_errno(err, "linux.intelRdt.enableMonitoring: create %s", rdt->monitor);
    return 0;
}

int rdt_update(const struct rdt *rdt, const struct oci_intel_rdt *changes, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct strings lines = schemata_lines(&arena, changes);
    if (lines.count > 0 && !rdt->owns_group)
        return error_set(
            err,
            "the container has no Intel RDT class of its own; create it with linux.intelRdt and no closID");
    return write_schemata(&arena, rdt->group, &lines, err);
}

int rdt_add(const struct rdt *rdt, pid_t pid, struct error *err)
{
    auto_arena struct arena arena = {0};
    /* A monitoring group only takes tasks of its class. */
    const char *folders[] = {rdt->group, rdt->monitor};
    array_each (folder, folders)
        if (*folder && control_write(*folder, "tasks", arena_format(&arena, "%d", pid), err) < 0)
            return error_context(err, "linux.intelRdt");
    return 0;
}

int rdt_destroy(const struct rdt *rdt, struct error *err)
{
    const char *folders[] = {rdt->monitor, rdt->owns_group ? rdt->group : NULL};
    array_each (folder, folders)
        if (*folder && rmdir(*folder) < 0 && errno != ENOENT)
            return error_errno(err, "remove %s", *folder);
    return 0;
}
