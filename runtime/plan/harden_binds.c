/* Hardens binds: the workload's user can use them, but not their setuid programs, devices or sockets. */
#include "runtime/plan/floor.h"
#include "runtime/plan/harden.h"
#include "runtime/plan/host_paths.h"
#include "specs/base/path.h"

static bool is_kubernetes_token(const struct oci_mount *mount)
{
    return text_ends_with(mount->destination, "/run/secrets/kubernetes.io/serviceaccount") ||
           (mount->source && strstr(mount->source, "/kubernetes.io~projected/kube-api-access-"));
}

static void harden_bind(struct plan *plan, const struct facts *facts, struct oci_config *config,
                        struct oci_mount *mount, bool user_changed)
{
    struct arena *arena = plan->arena;
    const struct source_facts *source = facts_of_source(facts, mount->source);
    if (!source)
        return;
    bool is_readonly = mount_is_readonly(arena, mount);
    bool is_device = S_ISCHR(source->status.st_mode) || S_ISBLK(source->status.st_mode);
    require_options(
        plan, RULE_BINDS, mount,
        arena_format(arena, "rnosuid %s %s", is_device ? "" : "rnodev", is_readonly ? "rro" : ""));

    /* Mask the sockets, but not in an engine's volume: those are there for containers to share. */
    bool is_engine_file = host_source_is_engine_file(facts, source);
    list_each (below, source->sockets)
        if (!is_engine_file && !floor_allows_socket(&plan->saved.profile, source, *below))
            require_path(plan, RULE_CONTROL_SOCKET, "linux.maskedPaths", &config->linux.masked_paths,
                         path_from(arena, mount->destination, *below));
    list_each (below, source->leftover_sockets)
        require_path(plan, RULE_CONTROL_SOCKET, "linux.maskedPaths", &config->linux.masked_paths,
                     path_from(arena, mount->destination, *below));
    harden_owner(plan, facts, config, mount, user_changed);
}

void harden_binds(struct plan *plan, const struct facts *facts, struct oci_config *config, bool user_changed)
{
    for (size_t i = config->mounts.count; i-- > 0;) {
        struct oci_mount *mount = &config->mounts.items[i];
        if (plan->saved.profile.keep_kubernetes_token || !is_kubernetes_token(mount))
            continue;
        plan_change(plan, RULE_KUBERNETES_TOKEN, oci_mount_place(plan->arena, mount),
                    shape_encode(plan->arena, &oci_mount_shape, mount), NULL);
        list_remove(&config->mounts, i);
    }
    list_each (mount, config->mounts)
        if (oci_mount_is_bind(mount))
            harden_bind(plan, facts, config, mount, user_changed);
        else if (text_is(mount->type, "overlay"))
            require_options(plan, RULE_BINDS, mount, "rnosuid rnodev");
}
