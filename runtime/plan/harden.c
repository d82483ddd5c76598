#include "runtime/plan/harden.h"

#include "runtime/plan/floor.h"
#include "specs/base/path.h"
#include "specs/oci_example.h"

bool config_covers(const struct oci_config *config, const char *path)
{
    list_each (mount, config->mounts)
        if (path_below(path, mount->destination))
            return true;
    return false;
}

/* The later of two options that disagree counts, so an option is needed only if it changes the outcome. */
static bool has_same_effect(const struct mount_options *a, const struct mount_options *b)
{
    return a->own.attr_set == b->own.attr_set && a->tree.attr_set == b->tree.attr_set &&
           a->tree.attr_clr == b->tree.attr_clr && a->behaviour == b->behaviour &&
           a->data.count == b->data.count;
}

void require_options(struct plan *plan, const char *rule, struct oci_mount *mount, const char *options)
{
    struct arena *arena = plan->arena;
    struct strings original = mount->options;
    split_each (option, arena, options, ' ') {
        struct mount_options before = mount_options_parse(arena, &mount->options);
        uint64_t flag = mount_options_parse(arena, &(struct strings){&option, 1, 0}).own.attr_set;
        /* If the mount has a recursive option for this flag, only another recursive one outranks it. */
        bool is_recursive = (before.tree.attr_clr | before.tree.attr_set) & flag;
        strings_add_format(arena, &mount->options, "%s%s", is_recursive ? "r" : "", option);
        struct mount_options after = mount_options_parse(arena, &mount->options);
        if (has_same_effect(&before, &after))
            mount->options.count--;
    }
    plan_change_value(plan, rule, arena_format(arena, "%s.options", oci_mount_place(arena, mount)),
                      &strings_shape, &original, &mount->options);
}

void insert_mount(struct plan *plan, const char *rule, struct oci_config *config, size_t index,
                  struct oci_mount mount)
{
    *list_insert(plan->arena, &config->mounts, index) = mount;
    plan_change_value(plan, rule, oci_mount_place(plan->arena, &mount), &oci_mount_shape, NULL, &mount);
}

void require_path(struct plan *plan, const char *rule, const char *place, struct strings *list,
                  const char *path)
{
    if (strings_add_once(plan->arena, list, path))
        plan_change(plan, rule, place, NULL, json_string(plan->arena, path));
}

/*
 * A rootless config binds the host's /sys, in case it may not mount its own. The floor would refuse that
 * bind, so ask for a sysfs instead. If the kernel denies it, libcontainer falls back to a read-only bind.
 */
static void replace_sys_bind(struct plan *plan, struct oci_config *config)
{
    struct oci_mount *sys = oci_mount_find(config, "/sys");
    if (!sys || !oci_mount_is_bind(sys) || !text_is(sys->source, "/sys") ||
        !oci_namespace_find(config, "user"))
        return;
    struct oci_mount sysfs = oci_mount_new(plan->arena, "/sys", "sysfs", "sysfs", "nosuid noexec nodev ro");
    plan_change_value(plan, RULE_MASKS, "mounts[/sys]", &oci_mount_shape, sys, &sysfs);
    *sys = sysfs;
}

static void harden_kernel_views(struct plan *plan, const struct facts *facts, struct oci_config *config)
{
    struct arena *arena = plan->arena;
    struct oci_linux *linux = &config->linux;
    split_each (path, arena, USUAL_MASKED_PATHS, ' ')
        require_path(plan, RULE_MASKS, "linux.maskedPaths", &linux->masked_paths, path);
    split_each (path, arena, USUAL_READONLY_PATHS, ' ')
        require_path(plan, RULE_MASKS, "linux.readonlyPaths", &linux->readonly_paths, path);

    /*
     * Mount the cgroup if the config does not. Node and Java size their heaps by the limit that they find
     * there, and otherwise by the host's memory.
     */
    const struct oci_mount *sys = oci_mount_find(config, "/sys");
    if (sys && text_is(sys->type, "sysfs") && !oci_mount_find(config, "/sys/fs/cgroup"))
        insert_mount(plan, RULE_LIMITS, config, list_index(config->mounts, sys) + 1,
                     oci_mount_new(arena, "/sys/fs/cgroup", "cgroup", "cgroup", "nosuid noexec nodev ro"));
    list_each (mount, config->mounts) {
        if ((path_below(mount->destination, "/sys") || text_is_one_of(mount->type, "cgroup cgroup2")) &&
            !mount_is_readonly(arena, mount))
            require_options(plan, RULE_MASKS, mount, "ro rro");
    }
    /* On cgroup v2, that mount shows the host's whole tree unless there is a cgroup namespace. */
    if (facts->is_cgroup_v2 && !oci_namespace_find(config, "cgroup")) {
        list_add(arena, &linux->namespaces)->type = "cgroup";
        plan_change(plan, RULE_MASKS, "linux.namespaces", NULL, json_string(arena, "cgroup"));
    }
}

/*
 * Engines allow the host's console, 5:1, although they make no node for it. A workload with CAP_MKNOD could
 * make one, so remove the rule.
 */
static void drop_console_rule(struct plan *plan, struct oci_device_rules *rules)
{
    for (size_t i = rules->count; i-- > 0;) {
        const struct oci_device_rule *rule = &rules->items[i];
        if (rule->allow && text_is(rule->type, "c") && rule->major.value == 5 && rule->minor.value == 1) {
            plan_change(plan, RULE_DEVICE, "linux.resources.devices", json_string(plan->arena, "c 5:1"),
                        NULL);
            list_remove(rules, i);
        }
    }
}

static void harden_root(struct plan *plan, const struct facts *facts, struct oci_config *config)
{
    const struct profile *profile = &plan->saved.profile;
    /*
     * What the host has mounted below the root directory is the host's, and would stay writable under a
     * read-only root.
     */
    plan->rootfs.omit_root_submounts = true;
    plan->rootfs.has_plain_sources = true; /* the floor has judged them as the host has them */
    plan->rootfs.root_attributes =
        MOUNT_ATTR_NODEV | (config->process.no_new_privileges ? MOUNT_ATTR_NOSUID : 0);
    if (profile->root == ROOT_READ_ONLY && !config->root.readonly) {
        config->root.readonly = true;
        plan_change_value(plan, RULE_ROOT, "root.readonly", &bool_shape, &(bool){false}, &(bool){true});
    }
    /*
     * A namespaced root user needs the overlay even if the root is read-only, because that is what makes the
     * image's files appear as that user's.
     */
    if (profile->root == ROOT_DISPOSABLE || (plan->needs_id_range && !plan->rootfs.maps_root))
        plan->rootfs.disposable_root_size = profile->scratch.root_size ? profile->scratch.root_size : 1 << 20;
    /* Only Docker writes to its own mount of the root while the container runs, for `docker cp`. */
    plan->rootfs.unstacks_root = !facts->is_docker && !facts->request.has_no_engine;
}

/* The kernel does not make a mount read-only when it arrives below a read-only one. */
static void isolate_readonly_mounts(struct plan *plan, const struct facts *facts,
                                    const struct oci_config *config)
{
    /* CRIU gives restored mounts the propagation that they were saved with. */
    plan->rootfs.isolates_readonly =
        !(facts->request.checkpoint && checkpoint_uses_criu(&plan->saved.profile));
    list_each (mount, config->mounts) {
        struct mount_options options = mount_options_parse(plan->arena, &mount->options);
        if (mount_options_are_readonly(&options) &&
            (options.own.propagation | options.tree.propagation) & MS_SLAVE)
            plan_note(plan,
                      "%s is read-only, so it does not get the host's later mounts, which would be writable.",
                      mount->destination);
    }
}

void harden(struct plan *plan, const struct facts *facts, struct oci_config *config)
{
    replace_sys_bind(plan, config);
    floor_judge(plan, facts, config);

    uint32_t asked_uid = config->process.user.uid;
    harden_identity(plan, facts, config);
    harden_root(plan, facts, config);
    bool has_same_ids = plan->saved.profile.user == USER_SAME_IDS;
    if (has_same_ids)
        harden_same_ids(plan, facts, config);
    harden_binds(plan, facts, config,
                 !has_same_ids && (config->process.user.uid != asked_uid || plan->needs_id_range));
    isolate_readonly_mounts(plan, facts, config);
    harden_scratch(plan, facts, config);
    harden_network(plan, facts, config);
    harden_kernel_views(plan, facts, config);
    drop_console_rule(plan, &config->linux.resources.devices);
    harden_devices(plan, facts, config);
    harden_limits(plan, facts, config);
    harden_alerts(plan, facts);
    if (config->linux.seccomp)
        harden_seccomp(plan, config->linux.seccomp);
    if (facts->has_apparmor_profile && text_is_empty(config->process.apparmor_profile)) {
        config->process.apparmor_profile = APPARMOR_PROFILE;
        plan_change(plan, RULE_APPARMOR, "process.apparmorProfile", NULL,
                    json_string(plan->arena, APPARMOR_PROFILE));
    }
    harden_credentials(plan, &config->process);
}
