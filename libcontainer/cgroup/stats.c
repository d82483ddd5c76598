/* What a group has used, under the names of runc's `events`. What the host does not count is left out. */
#include <sys/param.h>

#include "libcontainer/cgroup/folder.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/number.h"

#define MICROSECONDS 1000
#define CLOCK_TICKS 10000000 /* USER_HZ is 100 */
#define MAX_CPUS 8192

struct report {
    struct arena *arena;
    const struct cgroup *cgroup;
    struct json *root;
};

struct statistic {
    const char *place; /* in the report, with dots */
    const char *file;  /* its name starts with the controller's */
    struct json *(*convert)(struct arena *arena, const char *content, const struct statistic *statistic);
    const char *key;      /* the line or the columns to take, if not all */
    uint64_t nanoseconds; /* in one unit, for a time */
};

static struct json *number(struct arena *arena, const char *content, const struct statistic *statistic)
{
    uint64_t value = UINT64_MAX;
    if (statistic->key)
        value = control_value(content, statistic->key);
    else if (!text_is(content, "max") && !number_parse(content, UINT64_MAX, &value))
        return NULL;
    return json_unsigned(arena, value * MAX(statistic->nanoseconds, 1));
}

/* Left out where there is no limit. */
static struct json *unless_max(struct arena *arena, const char *content, const struct statistic *statistic)
{
    return text_is(content, "max") ? NULL : number(arena, content, statistic);
}

/* "1 2 3" */
static struct json *numbers(struct arena *arena, const char *content, const struct statistic *statistic)
{
    struct json *array = json_new(arena, JSON_ARRAY), *value;
    split_each (word, arena, content, ' ')
        if ((value = number(arena, word, statistic)))
            json_add(array, NULL, value);
    return array;
}

/* "0-3,7" */
static struct json *set(struct arena *arena, const char *content, const struct statistic *statistic)
{
    (void)statistic;
    enum {
        WORD_BITS = sizeof(unsigned long) * CHAR_BIT
    };
    unsigned long words[MAX_CPUS / WORD_BITS];
    if (!number_parse_set(content, words, array_length(words)))
        return NULL;
    struct json *array = json_new(arena, JSON_ARRAY);
    for (size_t bit = 0; bit < MAX_CPUS; bit++)
        if (words[bit / WORD_BITS] >> (bit % WORD_BITS) & 1)
            json_add(array, NULL, json_unsigned(arena, bit));
    return array;
}

/* Lines of "KEY NUMBER". */
static struct json *keyed(struct arena *arena, const char *content, const struct statistic *statistic)
{
    struct json *object = json_new(arena, JSON_OBJECT), *value;
    split_each (line, arena, content, '\n') {
        struct strings words = strings_split(arena, line, ' ');
        if (words.count == 2 && (value = number(arena, words.items[1], statistic)))
            json_add(object, words.items[0], value);
    }
    return object;
}

/* Lines of "some avg10=0.00 avg60=0.00 avg300=0.00 total=0". */
static struct json *pressure(struct arena *arena, const char *content, const struct statistic *statistic)
{
    (void)statistic;
    struct json *object = json_new(arena, JSON_OBJECT);
    split_each (line, arena, content, '\n') {
        struct strings words = strings_split(arena, line, ' ');
        struct json *kind =
            words.count ? json_add(object, words.items[0], json_new(arena, JSON_OBJECT)) : NULL;
        for (size_t i = 1; i < words.count; i++) {
            struct strings pair = strings_split(arena, words.items[i], '=');
            if (pair.count == 2)
                json_add(kind, pair.items[0], json_new(arena, JSON_NUMBER))->text = pair.items[1];
        }
    }
    return object;
}

static void add_transfer(struct arena *arena, struct json *array, const char *device, const char *operation,
                         const char *amount)
{
    struct strings halves = strings_split(arena, device, ':');
    uint64_t major, minor, value;
    if (halves.count != 2 || !number_parse(halves.items[0], UINT32_MAX, &major) ||
        !number_parse(halves.items[1], UINT32_MAX, &minor) || !number_parse(amount, UINT64_MAX, &value))
        return;
    struct json *entry = json_add(array, NULL, json_new(arena, JSON_OBJECT));
    json_add(entry, "major", json_unsigned(arena, major));
    json_add(entry, "minor", json_unsigned(arena, minor));
    json_add(entry, "op", json_string(arena, operation));
    json_add(entry, "value", json_unsigned(arena, value));
}

/* Lines of "8:0 Read 4096" on v1. On v2, of "8:0 rbytes=4096 wbytes=0 ...", where the key is "bytes=". */
static struct json *transfers(struct arena *arena, const char *content, const struct statistic *statistic)
{
    struct json *array = json_new(arena, JSON_ARRAY);
    split_each (line, arena, content, '\n') {
        struct strings words = strings_split(arena, line, ' ');
        if (!statistic->key && words.count == 3)
            add_transfer(arena, array, words.items[0], words.items[1], words.items[2]);
        for (size_t i = 1; statistic->key && i < words.count; i++) {
            const char *word = words.items[i], *amount = text_after(word + 1, statistic->key);
            if (amount && strchr("rw", word[0]))
                add_transfer(arena, array, words.items[0], word[0] == 'r' ? "Read" : "Write", amount);
        }
    }
    return array;
}

/* clang-format off */
#define COUNTER(place, stem) \
    {place ".usage", stem ".usage_in_bytes", number, NULL, 0}, \
    {place ".max", stem ".max_usage_in_bytes", number, NULL, 0}, \
    {place ".failcnt", stem ".failcnt", number, NULL, 0}, \
    {place ".limit", stem ".limit_in_bytes", number, NULL, 0}
#define CPUSET_FLAG(name) {"cpuset." name, "cpuset." name, number, NULL, 0}
/* clang-format on */

static const struct statistic v1_statistics[] = {
    {"cpu.usage.total", "cpuacct.usage", number, NULL, 0},
    {"cpu.usage.percpu", "cpuacct.usage_percpu", numbers, NULL, 0},
    {"cpu.usage.percpu_kernel", "cpuacct.usage_percpu_sys", numbers, NULL, 0},
    {"cpu.usage.percpu_user", "cpuacct.usage_percpu_user", numbers, NULL, 0},
    {"cpu.usage.kernel", "cpuacct.stat", number, "system", CLOCK_TICKS},
    {"cpu.usage.user", "cpuacct.stat", number, "user", CLOCK_TICKS},
    {"cpu.throttling.periods", "cpu.stat", number, "nr_periods", 0},
    {"cpu.throttling.throttledPeriods", "cpu.stat", number, "nr_throttled", 0},
    {"cpu.throttling.throttledTime", "cpu.stat", number, "throttled_time", 0},
    {"cpuset.cpus", "cpuset.cpus", set, NULL, 0},
    {"cpuset.mems", "cpuset.mems", set, NULL, 0},
    CPUSET_FLAG("cpu_exclusive"),
    CPUSET_FLAG("mem_exclusive"),
    CPUSET_FLAG("mem_hardwall"),
    CPUSET_FLAG("memory_migrate"),
    CPUSET_FLAG("memory_pressure"),
    CPUSET_FLAG("memory_spread_page"),
    CPUSET_FLAG("memory_spread_slab"),
    CPUSET_FLAG("sched_load_balance"),
    {"memory.cache", "memory.stat", number, "cache", 0},
    COUNTER("memory.usage", "memory"),
    COUNTER("memory.swap", "memory.memsw"),
    COUNTER("memory.kernel", "memory.kmem"),
    COUNTER("memory.kernelTCP", "memory.kmem.tcp"),
    {"memory.raw", "memory.stat", keyed, NULL, 0},
    {"pids.current", "pids.current", number, NULL, 0},
    {"pids.limit", "pids.max", unless_max, NULL, 0},
    {"blkio.ioServiceBytesRecursive", "blkio.throttle.io_service_bytes_recursive", transfers, NULL, 0},
    {"blkio.ioServicedRecursive", "blkio.throttle.io_serviced_recursive", transfers, NULL, 0},
};

static const struct statistic v2_statistics[] = {
    {"cpu.usage.total", "cpu.stat", number, "usage_usec", MICROSECONDS},
    {"cpu.usage.kernel", "cpu.stat", number, "system_usec", MICROSECONDS},
    {"cpu.usage.user", "cpu.stat", number, "user_usec", MICROSECONDS},
    {"cpu.throttling.periods", "cpu.stat", number, "nr_periods", 0},
    {"cpu.throttling.throttledPeriods", "cpu.stat", number, "nr_throttled", 0},
    {"cpu.throttling.throttledTime", "cpu.stat", number, "throttled_usec", MICROSECONDS},
    {"cpu.psi", "cpu.pressure", pressure, NULL, 0},
    {"cpuset.cpus", "cpuset.cpus.effective", set, NULL, 0},
    {"cpuset.mems", "cpuset.mems.effective", set, NULL, 0},
    {"memory.cache", "memory.stat", number, "file", 0},
    {"memory.usage.usage", "memory.current", number, NULL, 0},
    {"memory.usage.max", "memory.peak", number, NULL, 0},
    {"memory.usage.failcnt", "memory.events", number, "max", 0},
    {"memory.usage.limit", "memory.max", number, NULL, 0},
    {"memory.raw", "memory.stat", keyed, NULL, 0},
    {"memory.psi", "memory.pressure", pressure, NULL, 0},
    {"pids.current", "pids.current", number, NULL, 0},
    {"pids.limit", "pids.max", unless_max, NULL, 0},
    {"blkio.ioServiceBytesRecursive", "io.stat", transfers, "bytes=", 0},
    {"blkio.ioServicedRecursive", "io.stat", transfers, "ios=", 0},
    {"blkio.psi", "io.pressure", pressure, NULL, 0},
};

static void put(const struct report *report, const char *place, struct json *value)
{
    struct strings keys = strings_split(report->arena, place, '.');
    struct json *object = report->root;
    for (size_t i = 0; i + 1 < keys.count; i++) {
        struct json *inner = json_member(object, keys.items[i]);
        object = inner ? inner : json_add(object, keys.items[i], json_new(report->arena, JSON_OBJECT));
    }
    json_add(object, keys.items[keys.count - 1], value);
}

static void gather(const struct report *report, const struct statistic *statistic)
{
    const char *controller = arena_copy(report->arena, statistic->file, strcspn(statistic->file, "."));
    const char *content =
        control_read(report->arena, cgroup_folder_of(report->cgroup, controller), statistic->file);
    struct json *value = content ? statistic->convert(report->arena, content, statistic) : NULL;
    if (value)
        put(report, statistic->place, value);
}

/* The report counts memory and swap together, as v1 does. */
static void gather_v2_swap(const struct report *report, const char *place, const char *suffix)
{
    const char *folder = cgroup_v2_folder(report->cgroup);
    uint64_t memory, swap, sum;
    if (control_read_number(folder, arena_format(report->arena, "memory.%s", suffix), &memory) &&
        control_read_number(folder, arena_format(report->arena, "memory.swap.%s", suffix), &swap))
        put(report, place,
            json_unsigned(report->arena, __builtin_add_overflow(memory, swap, &sum) ? UINT64_MAX : sum));
}

/* Each page size of the host has its own files. */
static void gather_hugepages(const struct report *report)
{
    static const struct {
        const char *name, *v1_file, *v2_file, *v2_key;
    } members[] = {
        {"usage", "usage_in_bytes", "current", NULL},
        {"max", "max_usage_in_bytes", NULL, NULL},
        {"failcnt", "failcnt", "events", "max"},
    };
    bool is_unified = cgroup_is_unified(report->cgroup);
    const char *folder = cgroup_folder_of(report->cgroup, "hugetlb");
    auto_closedir DIR *listing = folder ? fd_list(AT_FDCWD, folder) : NULL;
    for (struct dirent *entry; listing && (entry = fd_list_next(listing));) {
        struct strings parts = strings_split(report->arena, entry->d_name, '.');
        if (parts.count != 3 || !text_is(parts.items[0], "hugetlb"))
            continue;
        array_each (member, members)
            if (text_is(parts.items[2], is_unified ? member->v2_file : member->v1_file))
                gather(report, &(struct statistic){
                                   arena_format(report->arena, "hugetlb.%s.%s", parts.items[1], member->name),
                                   entry->d_name, number, is_unified ? member->v2_key : NULL, 0});
    }
}

int cgroup_stats(struct arena *arena, const struct cgroup *cgroup, struct json **stats, struct error *err)
{
    if (cgroup->folders.count == 0)
        return error_set(err, "the container has no cgroup to measure; without root, use --systemd-cgroup "
                              "on a host with cgroup v2");
    struct report report = {arena, cgroup, json_new(arena, JSON_OBJECT)};
    /* Readers of runc's output count on these. */
    split_each (section, arena, "cpu cpuset memory pids blkio hugetlb intel_rdt", ' ')
        put(&report, section, json_new(arena, JSON_OBJECT));

    if (cgroup_is_unified(cgroup)) {
        array_each (statistic, v2_statistics)
            gather(&report, statistic);
        gather_v2_swap(&report, "memory.swap.usage", "current");
        gather_v2_swap(&report, "memory.swap.limit", "max");
    } else {
        array_each (statistic, v1_statistics)
            gather(&report, statistic);
    }
    gather_hugepages(&report);
    *stats = report.root;
    return 0;
}

uint64_t cgroup_oom_kills(const struct cgroup *cgroup)
{
    auto_arena struct arena arena = {0};
    const char *file = cgroup_is_unified(cgroup) ? "memory.events" : "memory.oom_control";
    return control_value(control_read(&arena, cgroup_folder_of(cgroup, "memory"), file), "oom_kill");
}
