/* What the network's gate and proxy rely on. */
#include <linux/capability.h>

#include "libcontainer/base/path.h"
#include "runtime/policy/harden.h"

#define RESOLV_CONF "/etc/resolv.conf"

static bool can_be_root_in_network(const struct verdict *verdict, const struct oci_config *config)
{
    const struct profile *profile = &verdict->terms.profile;
    if (verdict->needs_id_range)
        return false;
    bool can_switch = profile->capabilities.as_asked;
    list_each (name, profile->capabilities.names)
        can_switch = can_switch || capability_number(*name) == CAP_SETUID;
    return can_switch || !text_is(profile->user, "non-root") || oci_namespace_find(config, "user");
}

void harden_network(struct verdict *verdict, struct oci_config *config)
{
    struct arena *arena = verdict->arena;
    struct terms *terms = &verdict->terms;
    if (text_is(terms->profile.network.mode, "open"))
        return;

    /* Whoever chooses the resolver chooses where allowed names lead. So never the image, nor the workload. */
    terms->resolv_conf = RESOLV_CONF;
    list_each (mount, config->mounts) {
        struct strings sources = mount_host_paths(arena, mount);
        if (sources.count == 1 && text_is(path_clean(arena, mount->destination), RESOLV_CONF)) {
            require_options(verdict, "network", mount, "ro");
            terms->resolv_conf = sources.items[0];
        }
    }
    /* Docker keeps it in containers/ID, and names its resolver there only later, in a hook. */
    bool is_docker =
        text_is(path_last(path_parent(arena, path_parent(arena, terms->resolv_conf))), "containers");
    terms->lets_root_resolve = is_docker && !can_be_root_in_network(verdict, config);
}
