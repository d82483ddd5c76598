/* Decides the workload's user and capabilities, and adds what it needs to work as that user. */
#include <linux/capability.h>
#include <sched.h>

#include "libcontainer/rootfs/accounts.h"
#include "runtime/plan/harden.h"
#include "specs/base/path.h"
#include "specs/oci_example.h"

#define OWN_HOME "/home/agent"

static struct oci_user final_user(struct arena *arena, const struct profile *profile,
                                  const struct oci_user *asked)
{
    struct oci_user user = *asked;
    if (profile->user != USER_NON_ROOT)
        return user;
    uint32_t uid_for_root = profile->uid ? profile->uid : WORKLOAD_ID;
    uint32_t gid_for_root = profile->gid ? profile->gid : WORKLOAD_ID;
    /* Replace group 0 too, because it has access to many of root's files. */
    user.gid = asked->uid == 0 || asked->gid == 0 ? gid_for_root : asked->gid;
    user.uid = asked->uid == 0 ? uid_for_root : asked->uid;
    user.additional_gids = (struct oci_ids){0};
    list_each (gid, asked->additional_gids)
        if (*gid != 0)
            *list_add(arena, &user.additional_gids) = *gid;
    return user;
}

/*
 * The profile's capabilities, less those that the engine's user dropped. A config that still has the
 * example's list from `spec` counts as having dropped none.
 */
static struct oci_capabilities *final_capabilities(struct arena *arena, const struct profile *profile,
                                                   const struct oci_process *process)
{
    const struct oci_capabilities *asked = process->capabilities;
    bool is_unedited = !asked || text_is(strings_join(arena, &asked->bounding, " "), EXAMPLE_CAPABILITIES);
    struct oci_capabilities *granted = arena_new(arena, struct oci_capabilities);
    list_each (name, profile->capabilities.names) {
        if (!is_unedited && !capability_is_among(*name, &asked->bounding))
            continue;
        strings_add(arena, &granted->bounding, *name);
        if (process->user.uid == 0) {
            strings_add(arena, &granted->effective, *name);
            strings_add(arena, &granted->permitted, *name);
        }
    }
    return granted;
}

/*
 * With CAP_NET_RAW, the workload could mark a socket as the proxy's or forge a reply, and so pass the gate.
 */
static void drop_raw_sockets(struct plan *plan, struct oci_capabilities *granted)
{
    struct oci_capabilities before = *granted;
    struct strings *sets[] = {&granted->bounding, &granted->effective, &granted->permitted,
                              &granted->inheritable, &granted->ambient};
    array_each (set, sets) {
        struct strings asked = **set;
        **set = (struct strings){0};
        list_each (name, asked)
            if (capability_number(*name) != CAP_NET_RAW)
                strings_add(plan->arena, *set, *name);
    }
    plan_change_value(plan, RULE_NETWORK, "process.capabilities", &oci_capabilities_shape, &before, granted);
}

/*
 * A limit that the config leaves out is inherited from the engine, whose own may allow what the floor
 * refuses.
 */
static void lower_inherited_priorities(struct plan *plan, const struct facts *facts,
                                       struct oci_process *process)
{
    array_each (limit, priority_limits) {
        bool is_inherited = true;
        list_each (asked, process->rlimits)
            is_inherited = is_inherited && !text_is(asked->type, limit->type);
        if (!is_inherited || facts->inherited_priorities[limit - priority_limits] <= limit->highest)
            continue;
        *list_add(plan->arena, &process->rlimits) =
            (struct oci_rlimit){limit->type, limit->highest, limit->highest};
        plan_change(plan, RULE_PRIVILEGED, "process.rlimits", NULL, json_string(plan->arena, limit->type));
    }
    /* Engines shield themselves from the OOM killer, which would then pick the host's other processes first.
     */
    if (!process->oom_score_adj.is_set && facts->inherited_oom_score_adj < 0) {
        process->oom_score_adj = (struct optional_int){true, 0};
        plan_change(plan, RULE_PRIVILEGED, "process.oomScoreAdj", NULL, json_signed(plan->arena, 0));
    }
}

/* Whether the workload's user namespace is one of ours, and so owns none of its other namespaces. */
static bool has_powerless_namespace(const struct saved_plan *saved)
{
    return saved->ids == IDS_UNUSED || saved->ids == IDS_HOST;
}

void harden_process(struct plan *plan, const struct facts *facts, struct oci_process *process)
{
    struct arena *arena = plan->arena;
    const struct profile *profile = &plan->saved.profile;
    struct oci_user user = final_user(arena, profile, &process->user);
    plan_change_value(plan, RULE_USER, "process.user", &oci_user_shape, &process->user, &user);
    process->user = user;

    if (!profile->capabilities.as_asked) {
        struct oci_capabilities *granted = final_capabilities(arena, profile, process), none = {0};
        plan_change_value(plan, RULE_CAPABILITIES, "process.capabilities", &oci_capabilities_shape,
                          process->capabilities ? process->capabilities : &none, granted);
        process->capabilities = granted;
    }
    bool may_keep_raw_sockets = profile->network.mode == NETWORK_MODE_OPEN ||
                                (profile->sudo && has_powerless_namespace(&plan->saved));
    if (process->capabilities && !may_keep_raw_sockets)
        drop_raw_sockets(plan, process->capabilities);
    if (!profile->sudo || !has_powerless_namespace(&plan->saved)) {
        plan_change_value(plan, RULE_NO_NEW_PRIVILEGES, "process.noNewPrivileges", &bool_shape,
                          &process->no_new_privileges, &(bool){true});
        process->no_new_privileges = true;
    }
    lower_inherited_priorities(plan, facts, process);
}

static bool can_be_home(struct arena *arena, const char *path)
{
    if (!path || *path != '/' || !text_is(path_clean(arena, path), path) || strpbrk(path, ":\n"))
        return false;
    const char *top = arena_copy(arena, path + 1, strcspn(path + 1, "/"));
    return *top && !text_is_one_of(top, "bin sbin lib dev proc sys etc nonexistent") &&
           !text_is_one_of(path, "/usr /usr/bin /usr/sbin /var");
}

const char *home_folder(struct arena *arena, const struct profile *profile, const struct oci_process *process,
                        const char *passwd)
{
    struct account account = {0};
    uint32_t uid = final_user(arena, profile, &process->user).uid;
    const char *asked = oci_env_get(process, "HOME");
    if (asked && *asked == '/' && can_be_home(arena, path_clean(arena, asked)))
        return path_clean(arena, asked);
    if (passwd && accounts_find(arena, passwd, uid, &account) && can_be_home(arena, account.home))
        return account.home;
    return uid == 0 ? "/root" : OWN_HOME;
}

static void set_maps(struct plan *plan, struct oci_linux *linux, struct oci_id_mapping uids,
                     struct oci_id_mapping gids)
{
    linux->uid_mappings = linux->gid_mappings = (struct oci_id_mappings){0};
    *list_add(plan->arena, &linux->uid_mappings) = uids;
    *list_add(plan->arena, &linux->gid_mappings) = gids;
    plan_change_value(plan, RULE_USER, "linux.uidMappings", &oci_id_mapping_shape, NULL, &uids);
}

static void give_namespaced_root(struct plan *plan, const struct facts *facts, struct oci_config *config)
{
    struct oci_linux *linux = &config->linux;
    if (!facts->is_rootless && !oci_namespace_find(config, "user")) {
        struct oci_id_mapping range = {0, FIRST_ID_RANGE, ID_RANGE_SIZE};
        list_add(plan->arena, &linux->namespaces)->type = "user";
        set_maps(plan, linux, range, range);
        plan->needs_id_range = true;
        return;
    }
    /* A sandbox needs no subordinate ids. Its root then has no more power on the host than its other user. */
    if (facts->request.has_no_engine && facts->is_rootless && facts->own_uid != 0 &&
        !plan->saved.profile.require_unused_ids) {
        plan_warn(plan, "without root, the profile %s has a single user: its root, who is you on the host",
                  plan->saved.profile_name);
        return;
    }
    /* The engine's own user namespace will do, if it maps no id that an account on the host could have. */
    bool is_apart = linux->uid_mappings.count && !(facts->host_namespaces & CLONE_NEWUSER);
    uint32_t lowest = facts->is_rootless && facts->own_uid == 0 ? 1 : ID_RANGE_SIZE;
    list_each (range, linux->uid_mappings)
        is_apart = is_apart && range->host_id >= lowest;
    list_each (range, linux->gid_mappings)
        is_apart = is_apart && range->host_id >= lowest;
    if (!is_apart)
        plan_refuse(
            plan, RULE_PROFILE, "linux.uidMappings",
            "the profile %s needs a root that is no real user of the host, and this user namespace has none; %s",
            plan->saved.profile_name,
            facts->is_rootless ? "map it to subordinate ids (Podman: --userns=auto)" : "remove the mappings");
}

/* A rootless config maps a single id, usually to root. Map it to the workload's user instead. */
static void move_single_id(struct plan *plan, struct oci_config *config)
{
    struct oci_linux *linux = &config->linux;
    const struct oci_user *user = &config->process.user;
    if (!oci_namespace_is_new(config, "user") || linux->uid_mappings.count != 1 ||
        linux->gid_mappings.count != 1)
        return;
    struct oci_id_mapping uids = linux->uid_mappings.items[0], gids = linux->gid_mappings.items[0];
    if (uids.size == 1 && gids.size == 1 &&
        (uids.container_id != user->uid || gids.container_id != user->gid))
        set_maps(plan, linux, (struct oci_id_mapping){user->uid, uids.host_id, 1},
                 (struct oci_id_mapping){user->gid, gids.host_id, 1});
}

void check_not_host_root(struct plan *plan, const struct oci_config *config,
                         const struct oci_process *process)
{
    uint32_t host_uid;
    if (plan->saved.profile.user == USER_NON_ROOT &&
        oci_id_to_host(&config->linux.uid_mappings, process->user.uid, &host_uid) && host_uid == 0)
        plan_refuse(plan, RULE_PRIVILEGED, "linux.uidMappings",
                    "linux.uidMappings makes the workload root on the host; map it to an ordinary id");
}

static void set_sysctl(struct plan *plan, struct oci_config *config, const char *key, const char *value)
{
    struct arena *arena = plan->arena;
    const char *asked = string_map_get(&config->linux.sysctl, key);
    /*
     * Keep the config's value, except for Podman's "0 0". That lets only group 0 ping, which the workload has
     * left.
     */
    if (asked && (!text_is(asked, "0 0") || text_is(value, "0 0")))
        return;
    string_map_set(arena, &config->linux.sysctl, key, value);
    plan_change(plan, RULE_USER, arena_format(arena, "linux.sysctl.%s", key), json_string(arena, asked),
                json_string(arena, value));
}

/* These two sysctls let the workload do without CAP_NET_BIND_SERVICE and CAP_NET_RAW. */
static void allow_low_ports_and_ping(struct plan *plan, const struct facts *facts, struct oci_config *config)
{
    bool is_set_from_inside =
        oci_namespace_find(config, "user") && !plan->needs_id_range && plan->saved.ids != IDS_HOST;
    if (is_set_from_inside && !oci_namespace_is_new(config, "network"))
        return; /* someone else's namespace */
    uint32_t gid = config->process.user.gid;
    set_sysctl(plan, config, "net.ipv4.ip_unprivileged_port_start", "0");
    set_sysctl(plan, config, "net.ipv4.ping_group_range",
               is_set_from_inside || facts->is_rootless ? arena_format(plan->arena, "%u %u", gid, gid)
                                                        : "0 2147483647");
}

void harden_identity(struct plan *plan, const struct facts *facts, struct oci_config *config)
{
    const struct profile *profile = &plan->saved.profile;
    plan->saved.ids = choose_ids(plan->arena, facts, config);
    if (profile->sudo && plan->saved.ids == IDS_ENGINE && !config->process.no_new_privileges &&
        !facts->request.has_no_engine)
        plan_warn(plan, "sudo will not work, because the user namespace is the engine's own");
    harden_process(plan, facts, &config->process);
    if (profile->user == USER_SAME_IDS && plan->saved.ids != IDS_ENGINE)
        give_same_ids(plan, facts, config);
    else if (plan->saved.ids != IDS_NOT_MAPPED)
        give_namespaced_root(plan, facts, config);
    if (profile->user == USER_NON_ROOT) {
        move_single_id(plan, config);
        if (!facts->is_rootless)
            check_not_host_root(plan, config, &config->process);
    }
    if (!profile->capabilities.as_asked && config->process.user.gid <= INT32_MAX)
        allow_low_ports_and_ping(plan, facts, config);
}
