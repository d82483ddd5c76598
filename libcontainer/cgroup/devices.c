#include "libcontainer/cgroup/devices.h"

#include <inttypes.h>

#include "libcontainer/cgroup/folder.h"
#include "libcontainer/cgroup/systemd.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/path.h"

#define ALL_ACCESS (BPF_DEVCG_ACC_READ | BPF_DEVCG_ACC_WRITE | BPF_DEVCG_ACC_MKNOD)

static const struct {
    char letter;
    unsigned bit;
} accesses[] = {{'r', BPF_DEVCG_ACC_READ}, {'w', BPF_DEVCG_ACC_WRITE}, {'m', BPF_DEVCG_ACC_MKNOD}};

const char *device_access_text(struct arena *arena, unsigned access)
{
    struct text text = text_new(arena);
    array_each (entry, accesses)
        if (access & entry->bit)
            text_add_bytes(&text, &entry->letter, 1);
    return text.bytes;
}

static const char *number_text(struct arena *arena, int64_t number)
{
    return number == DEVICE_ANY ? "*" : arena_format(arena, "%" PRId64, number);
}

const char *device_range_text(struct arena *arena, const struct device_range *range)
{
    return arena_format(arena, "%c %s:%s %s", range->type, number_text(arena, range->major),
                        number_text(arena, range->minor), device_access_text(arena, range->access));
}

static bool covers(const struct device_range *wide, const struct device_range *narrow)
{
    return wide->type == narrow->type && (wide->major == DEVICE_ANY || wide->major == narrow->major) &&
           (wide->minor == DEVICE_ANY || wide->minor == narrow->minor);
}

static bool overlaps(const struct device_range *a, const struct device_range *b)
{
    return a->type == b->type && (a->access & b->access) &&
           (a->major == DEVICE_ANY || b->major == DEVICE_ANY || a->major == b->major) &&
           (a->minor == DEVICE_ANY || b->minor == DEVICE_ANY || a->minor == b->minor);
}

static void add_exception(struct arena *arena, struct device_filter *filter, const struct device_range *range)
{
    list_each (exception, filter->exceptions)
        if (covers(exception, range) && covers(range, exception)) {
            exception->access |= range->access;
            return;
        }
    *list_add(arena, &filter->exceptions) = *range;
}

static int take_back(struct arena *arena, struct device_filter *filter, const struct device_range *range,
                     struct error *err)
{
    for (size_t i = filter->exceptions.count; i-- > 0;) {
        struct device_range *exception = &filter->exceptions.items[i];
        if (!overlaps(exception, range))
            continue;
        if (!covers(range, exception))
            return error_set(err,
                             "the rule for \"%s\" cannot undo a part of the earlier one for \"%s\"; "
                             "narrow the earlier rule",
                             device_range_text(arena, range), device_range_text(arena, exception));
        exception->access &= ~range->access;
        if (exception->access == 0)
            list_remove(&filter->exceptions, i);
    }
    return 0;
}

/*
 * cgroup v1 reads UINT32_MAX as "any". We do the same, so that a rule means the same under eBPF and systemd.
 */
static int64_t number_of(struct optional_int number)
{
    return number.is_set && number.value != UINT32_MAX ? number.value : DEVICE_ANY;
}

static int add_rule(struct arena *arena, struct device_filter *filter, const struct oci_device_rule *rule,
                    struct error *err)
{
    if (rule->allow && text_is_empty(rule->access))
        return error_set(err, "a rule that allows needs an access, such as \"rwm\"");
    struct device_range range = {.major = number_of(rule->major), .minor = number_of(rule->minor)};
    array_each (entry, accesses)
        if (text_is_empty(rule->access) || strchr(rule->access, entry->letter))
            range.access |= entry->bit;

    bool is_any_type = text_is_empty(rule->type) || text_is(rule->type, "a");
    if (is_any_type && range.major == DEVICE_ANY && range.minor == DEVICE_ANY && range.access == ALL_ACCESS) {
        *filter = (struct device_filter){.allows_by_default = rule->allow};
        return 0;
    }
    /*
     * Split type "a" into "b" and "c". Given "a", cgroup v1 would ignore the rule's numbers and access, and
     * apply it to every device.
     */
    for (const char *type = is_any_type ? "bc" : rule->type; *type; type++) {
        range.type = *type;
        if (rule->allow != filter->allows_by_default)
            add_exception(arena, filter, &range);
        else if (take_back(arena, filter, &range, err) < 0)
            return -1;
    }
    return 0;
}

int device_filter_plan(struct arena *arena, const struct oci_device_rules *rules,
                       struct device_filter *filter, struct error *err)
{
    *filter = (struct device_filter){0};
    list_each (rule, *rules)
        if (add_rule(arena, filter, rule, err) < 0)
            return -1;
    return 0;
}

static int write_v1(struct arena *arena, const char *folder, const struct device_filter *filter,
                    struct error *err)
{
    const char *files[] = {"devices.deny", "devices.allow"};
    if (control_write(folder, files[filter->allows_by_default], "a", err) < 0)
        return -1;
    const char *path = path_from(arena, folder, files[!filter->allows_by_default]);
    auto_close int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, "open %s", path);
    list_each (exception, filter->exceptions) {
        const char *line = device_range_text(arena, exception);
        if (fd_write_all(fd, line, strlen(line)) < 0)
            return error_errno(err, "write \"%s\" to %s", line, path);
    }
    return 0;
}

static int enforce(struct arena *arena, const struct cgroup *cgroup, const struct device_filter *filter,
                   struct error *err)
{
    const char *folder = cgroup_v1_folder(cgroup, "devices");
    if (folder) {
        /*
         * On every daemon-reload systemd rewrites these files from the unit's properties, so it must be told
         * the rules too. On v2 it leaves our eBPF program alone.
         */
        if (cgroup->systemd_unit && systemd_set_devices(cgroup, filter, err) < 0)
            return -1;
        return write_v1(arena, folder, filter, err);
    }
    folder = cgroup_v2_folder(cgroup);
    if (!folder)
        return error_set(err, "the host has no device controller; mount it, or cgroup v2");
    return device_filter_attach(folder, filter, err);
}

int cgroup_set_devices(const struct cgroup *cgroup, const struct oci_device_rules *rules, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct device_filter filter;
    if (device_filter_plan(&arena, rules, &filter, err) < 0 || enforce(&arena, cgroup, &filter, err) < 0)
        return error_context(err, "linux.resources.devices");
    return 0;
}
