#include "libcontainer/cgroup/limits.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/sysinfo.h>

#include "libcontainer/cgroup/folder.h"

struct limit *limits_add(struct limits *limits, const char *field, const char *file, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    struct limit *limit = list_add(limits->arena, &limits->writes);
    *limit = (struct limit){.field = field, .file = file};
    limit->value = arena_vformat(limits->arena, format, arguments);
    va_end(arguments);
    return limit;
}

int limits_add_plain(struct limits *limits, const struct oci_resources *resources,
                     const struct plain_limit *plain, const char *unlimited, struct error *err)
{
    struct optional_uint number;
    memcpy(&number, (const char *)resources + plain->offset, sizeof number);
    if (!number.is_set)
        return 0;
    if (!plain->file)
        return error_set(err, "%s: cgroup v2 has no such limit; remove it", plain->field);
    if (number.value == UINT64_MAX)
        limits_add(limits, plain->field, plain->file, "%s", unlimited);
    else
        limits_add(limits, plain->field, plain->file, "%" PRIu64, number.value);
    return 0;
}

static int plan_hugepages(const struct oci_resources *resources, bool is_unified, struct limits *limits,
                          struct error *err)
{
    const char *suffix = is_unified ? "max" : "limit_in_bytes";
    list_each (entry, resources->hugepage_limits) {
        const char *field =
            arena_format(limits->arena, "hugepageLimits[%zu]", list_index(resources->hugepage_limits, entry));
        /*
         * The page size becomes part of a file's name, so anything else in it could point the write at
         * another file.
         */
        size_t digits = strspn(entry->page_size, "0123456789");
        if (digits == 0 || !text_is_one_of(entry->page_size + digits, "KB MB GB"))
            return error_set(err, "%s.pageSize: expected a size such as \"2MB\", got \"%.80s\"", field,
                             entry->page_size);
        const char *stem = arena_format(limits->arena, "hugetlb.%s", entry->page_size);
        limits_add(limits, field, arena_format(limits->arena, "%s.%s", stem, suffix), "%" PRIu64,
                   entry->limit);
        /* With reservations limited too, mmap fails where a later access would raise SIGBUS. */
        limits_add(limits, field, arena_format(limits->arena, "%s.rsvd.%s", stem, suffix), "%" PRIu64,
                   entry->limit)
            ->need = LIMIT_IF_PRESENT;
    }
    return 0;
}

static int plan_rdma(const struct oci_resources *resources, struct limits *limits, struct error *err)
{
    list_each (entry, resources->rdma) {
        if (!*entry->device || strpbrk(entry->device, " \t\n"))
            return error_set(err, "rdma: \"%.80s\" is not the name of a device", entry->device);
        const char *field = arena_format(limits->arena, "rdma.%s", entry->device);
        if (entry->limits.hca_handles.is_set)
            limits_add(limits, field, "rdma.max", "%s hca_handle=%" PRIu64, entry->device,
                       entry->limits.hca_handles.value);
        if (entry->limits.hca_objects.is_set)
            limits_add(limits, field, "rdma.max", "%s hca_object=%" PRIu64, entry->device,
                       entry->limits.hca_objects.value);
    }
    return 0;
}

/* What both versions spell alike. */
static int plan_common(const struct oci_resources *resources, struct limits *limits, struct error *err)
{
    const struct oci_memory *memory = &resources->memory;
    if (memory->use_hierarchy.is_set && !memory->use_hierarchy.value)
        return error_set(err, "memory.useHierarchy: Linux always accounts hierarchically; remove it");
    if (memory->swap.is_set && memory->limit.is_set &&
        (uint64_t)memory->swap.value < (uint64_t)memory->limit.value)
        return error_set(err,
                         "memory.swap: counts memory and swap together, so it cannot be below memory.limit");

    if (resources->cpu.cpus)
        limits_add(limits, "cpu.cpus", "cpuset.cpus", "%s", resources->cpu.cpus);
    if (resources->cpu.mems)
        limits_add(limits, "cpu.mems", "cpuset.mems", "%s", resources->cpu.mems);

    /* 0 and 1 both mean that init cannot fork, but under 0 it could not be cloned into the group. */
    struct optional_int pids = resources->pids.limit;
    if (pids.is_set && pids.value < 0)
        limits_add(limits, "pids.limit", "pids.max", "max")->need = LIMIT_IF_PRESENT;
    else if (pids.is_set)
        limits_add(limits, "pids.limit", "pids.max", "%" PRId64, pids.value ? pids.value : 1);
    return plan_rdma(resources, limits, err);
}

int limits_plan(struct arena *arena, const struct oci_resources *resources, bool is_unified,
                struct limits *limits, struct error *err)
{
    *limits = (struct limits){.arena = arena};
    if (plan_common(resources, limits, err) == 0 && plan_hugepages(resources, is_unified, limits, err) == 0 &&
        (is_unified ? limits_plan_v2 : limits_plan_v1)(resources, limits, err) == 0)
        return 0;
    return error_set(err, "linux.resources.%s", arena_string(arena, err->message));
}

static bool host_has_swap(void)
{
    struct sysinfo host;
    return sysinfo(&host) < 0 || host.totalswap > 0;
}

static const char *controller_of(struct arena *arena, const struct limit *limit)
{
    return arena_copy(arena, limit->file, strcspn(limit->file, "."));
}

static int write_limit(struct arena *arena, const struct cgroup *cgroup, const struct limit *limit,
                       struct error *err)
{
    const char *controller = controller_of(arena, limit);
    const char *folder = cgroup_folder_of(cgroup, controller);
    if (folder) {
        if (control_write(folder, limit->file, limit->value, err) == 0)
            return 0;
        bool is_missing = err->code == ENOENT || err->code == EOPNOTSUPP;
        if (is_missing && limit->other_file &&
            control_write(folder, limit->other_file, limit->other_value, err) == 0)
            return 0;
        if (err->code != ENOENT)
            return -1;
    }
    if (limit->need == LIMIT_IF_PRESENT || (limit->need == LIMIT_IF_SWAPPING && !host_has_swap()))
        return 0;
    if (cgroup->folders.count == 0)
        return error_set(err, "no cgroup is delegated to this user; use --systemd-cgroup on a host with "
                              "cgroup v2, or remove the limit");
    /*
     * Avoid the text of ENOENT: engines take "no such file or directory" to mean that the container's program
     * is missing.
     */
    return error_set(err,
                     "the container's cgroup has no %s; enable or delegate the %s controller, or remove "
                     "the limit",
                     limit->file, controller);
}

int limits_apply(const struct cgroup *cgroup, const struct limits *limits, struct error *err)
{
    /*
     * The kernel checks some values against the old value of another: memory against swap, a quota
     * against its period. So what it finds invalid is tried once more, after the rest.
     */
    auto_arena struct arena arena = {0};
    struct LIST_OF(struct limit) refused = {0};
    list_each (limit, limits->writes) {
        if (write_limit(&arena, cgroup, limit, err) == 0)
            continue;
        if (err->code != EINVAL)
            return error_context(err, "linux.resources.%s", limit->field);
        *list_add(&arena, &refused) = *limit;
    }
    list_each (limit, refused)
        if (write_limit(&arena, cgroup, limit, err) < 0)
            return error_context(err, "linux.resources.%s", limit->field);
    return 0;
}

/* Adds the writes that would give `file` what `source` holds now. */
static void remember(struct limits *before, const char *folder, const char *file, const char *source)
{
    const char *content = control_read(before->arena, folder, source);
    struct strings lines = strings_split(before->arena, content ? content : "", '\n');
    if (text_is(content, ""))
        strings_add(before->arena, &lines, "\n");
    list_each (line, lines)
        limits_add(before, file, file, "%s", *line);
}

struct limits limits_read_back(const struct cgroup *cgroup, const struct limits *limits)
{
    struct limits before = {.arena = limits->arena};
    const char *weight = cgroup_is_unified(cgroup) ? "cpu.weight" : "cpu.shares";
    list_each (limit, limits->writes) {
        const char *folder = cgroup_folder_of(cgroup, controller_of(before.arena, limit));
        /* On v2 an empty set means the parent's, but a group with processes may not go back to that. */
        if (text_is_one_of(limit->file, "cpuset.cpus cpuset.mems"))
            remember(&before, folder, limit->file, arena_format(before.arena, "%s.effective", limit->file));
        remember(&before, folder, limit->file, limit->file);
        if (limit->other_file)
            remember(&before, folder, limit->other_file, limit->other_file);
        /* A group that stops being idle gets the default weight. */
        if (text_is(limit->file, "cpu.idle"))
            remember(&before, folder, weight, weight);
    }
    return before;
}

void limits_restore(const struct cgroup *cgroup, const struct limits *before)
{
    /* Two passes, because the kernel refuses some values until another one has been restored. */
    for (int pass = 0; pass < 2; pass++)
        list_each (limit, before->writes)
            ignore_result(write_limit(before->arena, cgroup, limit, UNREAD_ERROR));
}
