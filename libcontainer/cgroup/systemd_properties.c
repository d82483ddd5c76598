/* Limits and device rules in systemd's terms. Files that are not named here, systemd never writes. */
#include <ctype.h>
#include <inttypes.h>
#include <limits.h>

#include "libcontainer/cgroup/systemd.h"
#include "specs/base/number.h"

#define MAX_CPUS 8192
#define WORD_BITS (sizeof(unsigned long) * CHAR_BIT)

/*
 * We translate from the planned writes to control files, not from the config, so that systemd also learns the
 * limits in linux.resources.unified.
 */
struct translation {
    const char *file, *property;
    bool (*add)(const struct limits *limits, const char *name, const char *value,
                struct properties *properties);
};

/* As the kernel reads it: no limit, or a number with an optional binary suffix. */
static bool parse_amount(struct arena *arena, const char *text, uint64_t *amount)
{
    static const char suffixes[] = "KMGTPE";
    *amount = UINT64_MAX;
    if (text_is_one_of(text, "max -1"))
        return true;
    size_t digits = strspn(text, "0123456789");
    const char *suffix = text[digits] ? strchr(suffixes, toupper((unsigned char)text[digits])) : NULL;
    unsigned shift = suffix ? 10 * (unsigned)(suffix - suffixes + 1) : 0;
    if (text[digits + (suffix != NULL)] ||
        !number_parse(arena_copy(arena, text, digits), UINT64_MAX >> shift, amount))
        return false;
    *amount <<= shift;
    return true;
}

static bool add_amount(const struct limits *limits, const char *name, const char *value,
                       struct properties *properties)
{
    struct property *property = list_add(limits->arena, properties);
    *property = (struct property){.name = name, .type = PROPERTY_NUMBER};
    return parse_amount(limits->arena, value, &property->number);
}

/* Only the default: systemd leaves a weight for one device alone. */
static bool add_io_weight(const struct limits *limits, const char *name, const char *value,
                          struct properties *properties)
{
    const char *weight = text_after(value, "default ");
    return strchr(value, ':') || add_amount(limits, name, weight ? weight : value, properties);
}

/* systemd spells an idle group as a weight of 0. */
static bool add_idle(const struct limits *limits, const char *name, const char *value,
                     struct properties *properties)
{
    if (text_is(value, "1"))
        *list_add(limits->arena, properties) = (struct property){name, PROPERTY_NUMBER, .since = 252};
    return true;
}

static bool add_set(const struct limits *limits, const char *name, const char *value,
                    struct properties *properties)
{
    unsigned long words[MAX_CPUS / WORD_BITS] = {0};
    if (!text_is(value, "\n") && !number_parse_set(value, words, array_length(words)))
        return false;
    struct property *property = list_add(limits->arena, properties);
    *property = (struct property){.name = name, .type = PROPERTY_MASK};
    for (size_t bit = 0; bit < MAX_CPUS; bit++) {
        if (!(words[bit / WORD_BITS] >> (bit % WORD_BITS) & 1))
            continue;
        while (property->mask.count <= bit / CHAR_BIT)
            list_add(limits->arena, &property->mask);
        property->mask.items[bit / CHAR_BIT] |= (uint8_t)(1U << (bit % CHAR_BIT));
    }
    return true;
}

/* "QUOTA PERIOD" on v2. On v1 the period has a file of its own. */
static bool add_quota(const struct limits *limits, const char *name, const char *value,
                      struct properties *properties)
{
    struct strings words = strings_split(limits->arena, value, ' ');
    list_each (limit, limits->writes)
        if (text_is(limit->file, "cpu.cfs_period_us"))
            strings_add(limits->arena, &words, limit->value);
    strings_add(limits->arena, &words, "100000");

    uint64_t quota, period;
    if (words.count < 2 || !parse_amount(limits->arena, words.items[0], &quota) ||
        !number_parse(words.items[1], UINT32_MAX, &period) || period == 0)
        return false;
    /* systemd saves whole percents of a CPU. Rounding up here keeps a small quota from becoming none. */
    uint64_t per_second = UINT64_MAX;
    if (quota < UINT64_MAX / 1000000) {
        uint64_t percent = (quota * 100 + period - 1) / period;
        per_second = percent * 10000;
    }
    *list_add(limits->arena, properties) = (struct property){name, PROPERTY_NUMBER, .number = per_second};
    *list_add(limits->arena, properties) =
        (struct property){"CPUQuotaPeriodUSec", PROPERTY_NUMBER, .number = period};
    return true;
}

static const struct translation translations[] = {
    {"pids.max", "TasksMax", add_amount},
    /* v2 */
    {"memory.min", "MemoryMin", add_amount},
    {"memory.low", "MemoryLow", add_amount},
    {"memory.high", "MemoryHigh", add_amount},
    {"memory.max", "MemoryMax", add_amount},
    {"memory.swap.max", "MemorySwapMax", add_amount},
    {"cpu.weight", "CPUWeight", add_amount},
    {"cpu.idle", "CPUWeight", add_idle},
    {"cpu.max", "CPUQuotaPerSecUSec", add_quota},
    {"cpuset.cpus", "AllowedCPUs", add_set},
    {"cpuset.mems", "AllowedMemoryNodes", add_set},
    {"io.weight", "IOWeight", add_io_weight},
    /* v1 */
    {"memory.limit_in_bytes", "MemoryLimit", add_amount},
    {"cpu.shares", "CPUShares", add_amount},
    {"cpu.cfs_quota_us", "CPUQuotaPerSecUSec", add_quota},
    {"blkio.weight", "BlockIOWeight", add_amount},
};

int systemd_limit_properties(const struct limits *limits, struct properties *properties, struct error *err)
{
    list_each (limit, limits->writes)
        array_each (translation, translations) {
            const char *value = text_is(limit->file, translation->file)         ? limit->value
                                : text_is(limit->other_file, translation->file) ? limit->other_value
                                                                                : NULL;
            if (value && !translation->add(limits, translation->property, value, properties))
                return error_set(err, "linux.resources.%s: \"%.80s\" is no value for systemd's %s",
                                 limit->field, value, translation->property);
        }
    return 0;
}

int systemd_device_properties(struct arena *arena, const struct device_filter *filter,
                              struct properties *properties, struct error *err)
{
    if (filter->allows_by_default && filter->exceptions.count > 0)
        return error_set(err,
                         "systemd on cgroup v1 cannot keep a list of denied devices; list the allowed ones");

    const struct property none = {.name = "DeviceAllow", .type = PROPERTY_PAIRS};
    struct property allowed = none;
    if (filter->allows_by_default)
        allowed.pairs = strings_split(arena, "block-* rwm char-* rwm", ' ');
    list_each (range, filter->exceptions) {
        const char *type = range->type == 'b' ? "block" : "char";
        const char *device;
        if (range->major == DEVICE_ANY && range->minor == DEVICE_ANY)
            device = arena_format(arena, "%s-*", type);
        else if (range->minor == DEVICE_ANY)
            device = arena_format(arena, "%s-%" PRId64, type, range->major);
        else if (range->major != DEVICE_ANY)
            device = arena_format(arena, "/dev/%s/%" PRId64 ":%" PRId64, type, range->major, range->minor);
        else
            return error_set(err, "systemd on cgroup v1 cannot keep \"%s\"; give the major number",
                             device_range_text(arena, range));
        strings_add(arena, &allowed.pairs, device);
        strings_add(arena, &allowed.pairs, device_access_text(arena, range->access));
    }
    *list_add(arena, properties) = (struct property){"DevicePolicy", PROPERTY_STRING, .string = "strict"};
    /* A list adds to the earlier one, unless an empty one has cleared that. */
    *list_add(arena, properties) = none;
    *list_add(arena, properties) = allowed;
    return 0;
}
