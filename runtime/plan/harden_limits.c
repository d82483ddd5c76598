/*
 * The profile's limits apply where the config sets none. A limit that the config does set is kept, unless it
 * is above the profile's ceiling.
 */
#include <inttypes.h>

#include "runtime/plan/harden.h"
#include "specs/base/number.h"
#include "specs/quantity.h"

#define USUAL_PERIOD 100000
#define SMALLEST_QUOTA 1000
#define PODMAN_USUAL_PIDS 2048

struct limit {
    const char *path, *key, *flag;
    struct optional_int *value;
    uint64_t usual, ceiling; /* in the value's unit */
    const char *ceiling_text;
    bool is_possible;
};

static void set(struct plan *plan, const char *path, struct optional_int *value, int64_t to)
{
    if (value->is_set && value->value == to)
        return;
    plan_change(plan, RULE_LIMITS, path, value->is_set ? json_signed(plan->arena, value->value) : NULL,
                json_signed(plan->arena, to));
    *value = (struct optional_int){true, to};
}

/*
 * `fill` is false for an update, in which a limit that is not mentioned stays as it is. A request for
 * "unlimited" always gets the profile's limit.
 */
static void apply(struct plan *plan, const struct facts *facts, const struct limit *limit, bool fill,
                  struct strings *impossible)
{
    uint64_t usual = limit->usual ? limit->usual : limit->ceiling;
    bool is_open = limit->value->is_set ? limit->value->value < 0 : fill;
    if (is_open && usual && !limit->is_possible && strings_contain(&facts->demanded_limits, limit->key))
        plan_refuse(plan, RULE_PROFILE, limit->path,
                    "limits.%s of the profile %s cannot be enforced, because this user has no cgroup for it; "
                    "remove it from the policy file, or " GET_A_CGROUP,
                    limit->key, plan->saved.profile_name);
    else if (is_open && usual && !limit->is_possible)
        strings_add(plan->arena, impossible, limit->key);
    else if (is_open && usual)
        set(plan, limit->path, limit->value, (int64_t)usual);
    else if (limit->value->is_set && limit->ceiling && (uint64_t)limit->value->value > limit->ceiling)
        plan_refuse(plan, RULE_LIMIT_CEILING, limit->path,
                    "%s is above the ceiling of %s in the profile %s; lower it, or raise ceilings.%s",
                    plan->saved.has_no_engine
                        ? limit->flag
                        : arena_format(plan->arena, "%s (%s)", limit->path, limit->flag),
                    limit->ceiling_text, plan->saved.profile_name, limit->key);
}

static bool read_unified(const char *text, struct optional_int *value)
{
    *value = (struct optional_int){true, -1};
    return text_is(text, "max") || number_parse_signed(text, 0, INT64_MAX, &value->value);
}

/*
 * Some keys of linux.resources.unified are the same limits under other names, and would be written last. Move
 * them into the ordinary fields, where the ceilings apply.
 */
static void fold_unified(struct plan *plan, struct oci_resources *resources)
{
    const struct profile *profile = &plan->saved.profile;
    for (size_t i = resources->unified.count; i-- > 0;) {
        const struct string_entry *entry = &resources->unified.items[i];
        struct strings words = strings_split(plan->arena, entry->value, ' ');
        bool valid = words.count == 1;
        if (text_is(entry->key, "memory.max"))
            valid = valid && read_unified(words.items[0], &resources->memory.limit);
        else if (text_is(entry->key, "pids.max"))
            valid = valid && read_unified(words.items[0], &resources->pids.limit);
        else if (text_is(entry->key, "cpu.max"))
            valid = (valid ||
                     (words.count == 2 && (resources->cpu.period.is_set = number_parse(
                                               words.items[1], UINT32_MAX, &resources->cpu.period.value)))) &&
                    read_unified(words.items[0], &resources->cpu.quota) &&
                    resources->cpu.quota.value != 0; /* which would be written as "max" */
        else if (!text_is(entry->key, "memory.swap.max") ||
                 !(profile->limits.memory || profile->ceilings.memory))
            continue;
        const char *path = arena_format(plan->arena, "linux.resources.unified.%s", entry->key);
        if (!valid)
            plan_refuse(plan, RULE_LIMIT_CEILING, path,
                        "%s cannot be compared with the ceiling; give plain numbers or \"max\"", path);
        plan_change(plan, RULE_LIMITS, path, json_string(plan->arena, entry->value), NULL);
        list_remove(&resources->unified, i);
    }
}

static uint64_t quota_for(uint64_t thousandths, uint64_t period)
{
    uint64_t quota = thousandths * (period > UINT32_MAX ? UINT32_MAX : period) / 1000;
    return thousandths && quota < SMALLEST_QUOTA ? SMALLEST_QUOTA : quota;
}

static void apply_all(struct plan *plan, const struct facts *facts, struct oci_resources *resources,
                      bool fill)
{
    struct arena *arena = plan->arena;
    const struct profile_limits *usual = &plan->saved.profile.limits,
                                *ceilings = &plan->saved.profile.ceilings;
    uint64_t period = resources->cpu.period.is_set ? resources->cpu.period.value : USUAL_PERIOD;
    const struct limit limits[] = {
        {"linux.resources.memory.limit", "memory", "--memory", &resources->memory.limit, usual->memory,
         ceilings->memory, quantity_format_size(arena, ceilings->memory), facts->can_limit_memory},
        {"linux.resources.cpu.quota", "cpus", "--cpus", &resources->cpu.quota, quota_for(usual->cpus, period),
         quota_for(ceilings->cpus, period),
         arena_format(arena, "%s CPUs", quantity_format_cpus(arena, ceilings->cpus)), facts->can_limit_cpu},
        {"linux.resources.pids.limit", "pids", "--pids-limit", &resources->pids.limit, usual->pids,
         ceilings->pids, arena_format(arena, "%" PRIu64, ceilings->pids), facts->can_limit_pids},
    };
    struct strings impossible = {0};
    array_each (limit, limits)
        apply(plan, facts, limit, fill, &impossible);
    if (impossible.count)
        plan_warn(
            plan,
            "the profile's limits on %s are not enforced, because this user has no cgroup for them; " GET_A_CGROUP,
            strings_join(arena, &impossible, ", "));

    if (resources->cpu.quota.is_set && resources->cpu.quota.value > 0)
        resources->cpu.period = (struct optional_uint){true, period};
    /* The spec counts memory and swap together, so equal values mean no swap. */
    struct oci_memory *memory = &resources->memory;
    if ((usual->memory || ceilings->memory) && memory->limit.is_set && memory->limit.value > 0)
        set(plan, "linux.resources.memory.swap", &memory->swap, memory->limit.value);
}

/*
 * Podman sends a pids limit that its user did not ask for, at create and again with every update. An image
 * can fake the annotation by which we know Podman, but that only lowers its limit.
 */
static void drop_engine_defaults(struct plan *plan, const struct string_map *annotations,
                                 struct oci_resources *resources)
{
    uint64_t usual = plan->saved.profile.limits.pids;
    if (text_is(string_map_get(annotations, "io.container.manager"), "libpod") &&
        resources->pids.limit.value == PODMAN_USUAL_PIDS && usual && usual < PODMAN_USUAL_PIDS)
        set(plan, "linux.resources.pids.limit", &resources->pids.limit, (int64_t)usual);
}

/*
 * Cgroup v1 refuses a quota that is above the parent's, and refuses to lower the parent's below a child's. So
 * the quota that we add must fit.
 */
static void fit_quota_below_parent(struct plan *plan, uint64_t above, struct oci_config *config)
{
    const struct profile *profile = &plan->saved.profile;
    struct oci_resources *resources = &config->linux.resources;
    const char *path = "linux.resources.cpu.quota";
    uint64_t fitting = quota_for(above, resources->cpu.period.value);
    /*
     * A quota on the pause container would keep its pod from being resized. The pod's own quota limits it
     * anyway.
     */
    if (pod_identity_is_pause(&plan->saved.identity) &&
        (!profile->ceilings.cpus || above <= profile->ceilings.cpus))
        set(plan, path, &resources->cpu.quota, -1);
    else if (fitting < (uint64_t)resources->cpu.quota.value)
        set(plan, path, &resources->cpu.quota, (int64_t)fitting);
}

void harden_limits(struct plan *plan, const struct facts *facts, struct oci_config *config)
{
    struct oci_resources *resources = &config->linux.resources;
    fold_unified(plan, resources);
    drop_engine_defaults(plan, &config->annotations, resources);
    int64_t asked_quota = resources->cpu.quota.value;
    apply_all(plan, facts, resources, true);
    if (facts->cpus_above && resources->cpu.quota.value != asked_quota)
        fit_quota_below_parent(plan, facts->cpus_above, config);
}

void harden_update(struct plan *plan, struct oci_resources *update)
{
    const struct oci_resources *current = &plan->config.linux.resources;
    drop_engine_defaults(plan, &plan->config.annotations, update);
    fold_unified(plan, update);
    /*
     * A quota means something only with its period, and swap only with the memory limit. So complete each
     * pair.
     */
    if (update->cpu.period.is_set && !update->cpu.quota.is_set)
        update->cpu.quota = current->cpu.quota;
    if (update->cpu.quota.is_set && !update->cpu.period.is_set)
        update->cpu.period = current->cpu.period;
    if (update->memory.swap.is_set && !update->memory.limit.is_set)
        update->memory.limit = current->memory.limit;
    const struct facts facts = {.can_limit_memory = true, .can_limit_cpu = true, .can_limit_pids = true};
    apply_all(plan, &facts, update, false);
}
