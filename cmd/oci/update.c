#include <unistd.h>

#include "cmd/oci/verbs.h"
#include "runtime/lifecycle/lifecycle.h"
#include "specs/base/file.h"
#include "specs/base/number.h"
#include "specs/quantity.h"

enum value_kind {
    VALUE_NUMBER,
    VALUE_BYTES,
    VALUE_SET,
};

/* Each flag stands for one member of linux.resources, and is checked by that member's shape. */
static const struct limit_flag {
    const char *name, *section, *key;
    enum value_kind kind;
    const char *help;
} limit_flags[] = {
    {"memory", "memory", "limit", VALUE_BYTES, "the memory limit, such as 512m; -1 for none"},
    {"memory-swap", "memory", "swap", VALUE_BYTES, "the limit on memory and swap together"},
    {"memory-reservation", "memory", "reservation", VALUE_BYTES, "memory to keep when the host is short"},
    {"kernel-memory", "memory", "kernel", VALUE_BYTES, NULL},
    {"kernel-memory-tcp", "memory", "kernelTCP", VALUE_BYTES, NULL},
    {"cpu-quota", "cpu", "quota", VALUE_NUMBER, "microseconds of CPU in each period; -1 for no limit"},
    {"cpu-period", "cpu", "period", VALUE_NUMBER, "the period of --cpu-quota, in microseconds"},
    {"cpu-burst", "cpu", "burst", VALUE_NUMBER, "microseconds of unused quota that may be saved up"},
    {"cpu-share", "cpu", "shares", VALUE_NUMBER, "the CPU weight against other containers"},
    {"cpu-shares", "cpu", "shares", VALUE_NUMBER, "the same, as Docker spells it"},
    {"cpu-idle", "cpu", "idle", VALUE_NUMBER, "1 to run only when nothing else does"},
    {"cpu-rt-runtime", "cpu", "realtimeRuntime", VALUE_NUMBER,
     "microseconds of real-time CPU in each period"},
    {"cpu-rt-period", "cpu", "realtimePeriod", VALUE_NUMBER,
     "the period of --cpu-rt-runtime, in microseconds"},
    {"cpuset-cpus", "cpu", "cpus", VALUE_SET, "the CPUs to use, such as 0-3,7"},
    {"cpuset-mems", "cpu", "mems", VALUE_SET, "the memory nodes to use"},
    {"pids-limit", "pids", "limit", VALUE_NUMBER, "the most processes and threads; -1 for no limit"},
    {"blkio-weight", "blockIO", "weight", VALUE_NUMBER, "the disk weight, from 10 to 1000"},
};

static const char *const value_names[] = {[VALUE_NUMBER] = "N", [VALUE_BYTES] = "SIZE", [VALUE_SET] = "SET"};

static int apply_flag(struct arena *arena, const struct limit_flag *flag, const char *text,
                      struct oci_resources *resources, struct error *err)
{
    struct json *value;
    int64_t number;
    uint64_t bytes;
    if (flag->kind == VALUE_SET)
        value = json_string(arena, text);
    else if (number_parse_signed(text, INT64_MIN, INT64_MAX, &number))
        value = json_signed(arena, number);
    else if (flag->kind == VALUE_BYTES && quantity_parse_size(text, &bytes, err) == 0)
        value = json_unsigned(arena, bytes);
    else
        return error_set(err, "expected %s, got \"%.80s\"",
                         flag->kind == VALUE_BYTES ? "a size such as 512m" : "a whole number", text);

    struct json *document = json_new(arena, JSON_OBJECT);
    json_add(json_add(document, flag->section, json_new(arena, JSON_OBJECT)), flag->key, value);
    return shape_decode(arena, &oci_resources_shape, document, NULL, resources, err);
}

static int read_document(struct arena *arena, const char *file, struct oci_resources *resources,
                         struct error *err)
{
    if (!text_is(file, "-"))
        return shape_load(arena, &oci_resources_shape, AT_FDCWD, file, resources, err);
    struct text source;
    if (file_read_fd(arena, STDIN_FILENO, JSON_MAX_BYTES, &source, err) < 0)
        return -1;
    return shape_parse(arena, &oci_resources_shape, &source, DIALECT_OCI, resources, err);
}

static int read_limits(struct arena *arena, const char *file, const char *const *values,
                       struct oci_resources *resources, struct error *err)
{
    array_each (flag, limit_flags) {
        const char *value = values[flag - limit_flags];
        if (value && file)
            return error_set(err, "--%s cannot go with --resources; put it in that document", flag->name);
        if (value && apply_flag(arena, flag, value, resources, err) < 0)
            return error_context(err, "--%s", flag->name);
    }
    if (file && read_document(arena, file, resources, err) < 0)
        return error_context(err, "--resources");
    /* The document names no version, and engines fill it with zeros that mean "unchanged". */
    oci_resources_drop_zeros(resources, file ? "1.0" : OCI_VERSION);
    return 0;
}

#define OTHER_OPTIONS 3 /* that come before those of limit_flags */

static int update(struct invocation *invocation, struct error *err)
{
    const char *file = NULL, *values[array_length(limit_flags)] = {0};
    struct oci_intel_rdt schemata = {0};
    struct option_spec options[OTHER_OPTIONS + array_length(limit_flags) + 1] = {
        {"resources", 'r', OPTION_STRING, &file, "FILE",
         "read a linux.resources object in JSON; - for stdin"},
        {"l3-cache-schema", 0, OPTION_STRING, &schemata.l3_cache_schema, "LINE",
         "the share of the L3 cache, under Intel RDT"},
        {"mem-bw-schema", 0, OPTION_STRING, &schemata.mem_bw_schema, "LINE",
         "the share of memory bandwidth, under Intel RDT"},
    };
    for (size_t i = 0; i < array_length(limit_flags); i++) {
        const struct limit_flag *flag = &limit_flags[i];
        options[OTHER_OPTIONS + i] = (struct option_spec){
            flag->name, 0, OPTION_STRING, &values[i], value_names[flag->kind], flag->help};
    }

    struct strings operands;
    struct oci_resources resources = {0};
    auto_container struct container container = NO_CONTAINER;
    if (verb_parse(invocation, options, &operands, err) < 0 ||
        read_limits(invocation->runtime.arena, file, values, &resources, err) < 0 ||
        container_open(&invocation->runtime, operands.items[0], CONTAINER_LOCK, &container, err) < 0 ||
        lifecycle_update(&container, &resources, err) < 0)
        return -1;
    return rdt_update(&container.record.rdt, &schemata, err);
}

const struct verb update_verb = {"update", "ID", "Change a container's resource limits", 1, 1, .run = update};
