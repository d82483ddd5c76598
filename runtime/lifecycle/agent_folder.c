#include "runtime/lifecycle/agent_folder.h"

#include <inttypes.h>
#include <time.h>

#include "runtime/audit/writer.h"
#include "specs/base/file.h"

#define LIMITS_VERSION 1

/* Readable by any user of the container, whatever the caller's umask. */
static int show(const struct container *container, const struct saved_plan *saved, const char *path,
                const char *content, struct error *err)
{
    if (!saved->has_agent_folder)
        return 0;
    if (file_replace(container->folder, path, content, strlen(content), 0644, err) < 0)
        return -1;
    return fchmodat(container->folder, path, 0644, 0) < 0 ? error_errno(err, "chmod %s", path) : 0;
}

int agent_folder_make(const struct container *container, const struct saved_plan *saved,
                      const struct oci_resources *resources, struct error *err)
{
    if (saved->has_agent_folder && (mkdirat(container->folder, AGENT_FOLDER, 0755) < 0 ||
                                    fchmodat(container->folder, AGENT_FOLDER, 0755, 0) < 0))
        return error_errno(err, "create the folder for " AGENT_FOLDER_INSIDE);
    if (show(container, saved, RECENT_DENIALS, "", err) < 0)
        return -1;
    return agent_folder_show_limits(container, saved, resources, err);
}

static void add_limit(struct arena *arena, struct json *limits, const char *key, int64_t value)
{
    json_add(limits, key, value > 0 ? json_signed(arena, value) : json_new(arena, JSON_NULL));
}

int agent_folder_show_limits(const struct container *container, const struct saved_plan *saved,
                             const struct oci_resources *resources, struct error *err)
{
    struct arena *arena = container->runtime->arena;
    const struct oci_cpu *cpu = &resources->cpu;
    double share = cpu->period.value ? (double)cpu->quota.value / (double)cpu->period.value : 0;
    struct json *limits = json_new(arena, JSON_OBJECT);
    json_add(limits, "version", json_unsigned(arena, LIMITS_VERSION));
    json_add(limits, "profile", json_string(arena, saved->profile_name));
    add_limit(arena, limits, "memoryBytes", resources->memory.limit.value);
    add_limit(arena, limits, "milliCpus", share < INT32_MAX ? (int64_t)(share * 1000 + 0.5) : 0);
    add_limit(arena, limits, "pids", resources->pids.limit.value);
    add_limit(arena, limits, "timeoutMs", (int64_t)saved->profile.limits.timeout);
    json_add(limits, "network", shape_encode(arena, ENUM_OF(NETWORK_MODES), &saved->profile.network.mode));
    return show(container, saved, AGENT_FOLDER "/limits.json",
                arena_format(arena, "%s\n", json_format(arena, limits, JSON_INDENTED).bytes), err);
}

int agent_folder_show_deadline(const struct container *container, const struct saved_plan *saved,
                               struct error *err)
{
    uint64_t limit = saved->profile.limits.timeout;
    if (!limit)
        return 0;
    return show(container, saved, AGENT_FOLDER "/deadline",
                arena_format(container->runtime->arena, "%" PRIu64 "\n", (uint64_t)time(NULL) + limit / 1000),
                err);
}
