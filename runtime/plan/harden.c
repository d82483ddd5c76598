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

void require_options(struct plan *plan, const char *rule, struct oci_mount *mount, const char *options)
{
    struct arena *arena = plan->arena;
    struct strings wanted = strings_split(arena, options, ' '), added = {0};
    list_each (option, wanted) {
        /* Of two options that disagree the later counts, so ask whether this one changes anything. */
        struct mount_options before = mount_options_parse(arena, &mount->options);
        if ((before.tree.attr_clr | before.tree.attr_set) &
            mount_options_parse(arena, &(struct strings){option, 1, 0}).own.attr_set)
            *option =
                arena_format(arena, "r%s", *option); /* only the recursive form outranks a recursive one */
        strings_add(arena, &mount->options, *option);
        struct mount_options after = mount_options_parse(arena, &mount->options);
        if (before.own.attr_set == after.own.attr_set && before.tree.attr_set == after.tree.attr_set &&
            before.tree.attr_clr == after.tree.attr_clr && before.behaviour == after.behaviour &&
            before.data.count == after.data.count)
            mount->options.count--;
        else
            strings_add(arena, &added, *option);
    }
    if (added.count == 0)
        return;
    struct strings original = {mount->options.items, mount->options.count - added.count, 0};
    plan_change(plan, rule, arena_format(arena, "%s.options", oci_mount_place(arena, mount)),
                shape_encode(arena, &strings_shape, &original),
                shape_encode(arena, &strings_shape, &mount->options));
}

void insert_mount(struct plan *plan, const char *rule, struct oci_config *config, size_t index,
                  struct oci_mount mount)
{
    *list_insert(plan->arena, &config->mounts, index) = mount;
    plan_change(plan, rule, oci_mount_place(plan->arena, &mount), NULL,
                shape_encode(plan->arena, &oci_mount_shape, &mount));
}

void require_paths(struct plan *plan, const char *rule, const char *path, struct strings *list,
                   struct strings paths)
{
    list_each (wanted, paths) {
        if (strings_contain(list, *wanted))
            continue;
        strings_add(plan->arena, list, *wanted);
        plan_change(plan, rule, path, NULL, json_string(plan->arena, *wanted));
    }
}

/* Rootless configs bind the host's /sys, which they may not mount. The mechanism has that fallback. */
static void replace_sys_bind(struct plan *plan, struct oci_config *config)
{
    struct oci_mount *sys = oci_mount_find(config, "/sys");
    if (!sys || !oci_mount_is_bind(sys) || !text_is(sys->source, "/sys") ||
        !oci_namespace_find(config, "user"))
        return;
    struct json *before = shape_encode(plan->arena, &oci_mount_shape, sys);
    *sys = (struct oci_mount){"/sys", "sysfs", "sysfs",
                              .options = strings_split(plan->arena, "nosuid noexec nodev ro", ' ')};
    plan_change(plan, "masks", "mounts[/sys]", before, shape_encode(plan->arena, &oci_mount_shape, sys));
}

static void harden_kernel_views(struct plan *plan, const struct facts *facts, struct oci_config *config)
{
    struct arena *arena = plan->arena;
    struct oci_linux *linux = &config->linux;
    require_paths(plan, "masks", "linux.maskedPaths", &linux->masked_paths,
                  strings_split(arena, USUAL_MASKED_PATHS, ' '));
    require_paths(plan, "masks", "linux.readonlyPaths", &linux->readonly_paths,
                  strings_split(arena, USUAL_READONLY_PATHS, ' '));

    /* Node and Java size their heaps by what they find there, or else by the host. */
    const struct oci_mount *sys = oci_mount_find(config, "/sys");
    if (sys && text_is(sys->type, "sysfs") && !oci_mount_find(config, "/sys/fs/cgroup"))
        insert_mount(plan, "limits", config, list_index(config->mounts, sys) + 1,
                     (struct oci_mount){"/sys/fs/cgroup", "cgroup", "cgroup",
                                        .options = strings_split(arena, "nosuid noexec nodev ro", ' ')});
    list_each (mount, config->mounts) {
        struct mount_options options = mount_options_parse(arena, &mount->options);
        if ((path_below(mount->destination, "/sys") || text_is_one_of(mount->type, "cgroup cgroup2")) &&
            !mount_options_are_readonly(&options))
            require_options(plan, "masks", mount, "ro rro");
    }
    /* On v2 the mount shows the whole tree, unless a namespace cuts it. */
    if (facts->is_cgroup_v2 && !oci_namespace_find(config, "cgroup")) {
        list_add(arena, &linux->namespaces)->type = "cgroup";
        plan_change(plan, "masks", "linux.namespaces", NULL, json_string(arena, "cgroup"));
    }
}

/* Engines allow the host's console, 5:1, and make no such node. With CAP_MKNOD a workload could. */
static void drop_console_rule(struct plan *plan, struct oci_device_rules *rules)
{
    for (size_t i = rules->count; i-- > 0;) {
        const struct oci_device_rule *rule = &rules->items[i];
        if (rule->allow && text_is(rule->type, "c") && rule->major.value == 5 && rule->minor.value == 1) {
            plan_change(plan, "device", "linux.resources.devices", json_string(plan->arena, "c 5:1"), NULL);
            list_remove(rules, i);
        }
    }
}

static void harden_root(struct plan *plan, struct oci_config *config)
{
    const struct profile *profile = &plan->saved.profile;
    /* They would stay writable under a read-only root, and are the host's to begin with. */
    plan->rootfs.omit_root_submounts = true;
    plan->rootfs.root_attributes = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV;
    if (profile->root == ROOT_READ_ONLY && !config->root.readonly) {
        config->root.readonly = true;
        plan_change(plan, "root", "root.readonly", json_boolean(plan->arena, false),
                    json_boolean(plan->arena, true));
    }
    /* Also under a read-only root, because this is what gives the image's files to the namespace. */
    if (profile->root == ROOT_DISPOSABLE || plan->needs_id_range)
        plan->rootfs.disposable_root_size = profile->scratch.root_size ? profile->scratch.root_size : 1 << 20;
    if (profile->root == ROOT_DISPOSABLE && !config->root.readonly)
        plan_note(
            plan,
            "Changes to the root go to memory and are thrown away; docker cp and docker commit do not see them.");
}

void harden(struct plan *plan, const struct facts *facts, struct oci_config *config)
{
    replace_sys_bind(plan, config);
    floor_judge(plan, facts, config);

    uint32_t asked_uid = config->process.user.uid;
    harden_identity(plan, facts, config);
    harden_root(plan, config);
    harden_binds(plan, facts, config, config->process.user.uid != asked_uid || plan->needs_id_range);
    harden_scratch(plan, facts, config);
    harden_network(plan, config);
    harden_kernel_views(plan, facts, config);
    drop_console_rule(plan, &config->linux.resources.devices);
    harden_limits(plan, facts, config);
    if (config->linux.seccomp)
        harden_seccomp(plan, config->linux.seccomp);
    if (facts->has_apparmor_profile && text_is_empty(config->process.apparmor_profile)) {
        config->process.apparmor_profile = APPARMOR_PROFILE;
        plan_change(plan, "apparmor", "process.apparmorProfile", NULL,
                    json_string(plan->arena, APPARMOR_PROFILE));
    }
    harden_credentials(plan, &config->process);
}
