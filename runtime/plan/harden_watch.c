/* `watch`: whether it can be given, and which mounts it covers. */
#include "libcontainer/rootfs/mount_options.h"
#include "runtime/plan/harden.h"

static const char *obstacle(const struct profile *profile, const struct facts *facts)
{
    if (profile->isolation != ISOLATION_NATIVE)
        return "the host's kernel does not see the programs and files of this tier; use \"isolation\": \"native\"";
    if (profile->checkpoint)
        return "it cannot follow a container through a checkpoint; unset checkpoint";
    if (facts->is_rootless)
        return "only the host's root may load eBPF programs; run as root";
    return facts->watch_problem;
}

/* A workspace under review is an overlay. */
static bool is_writable_bind(struct arena *arena, const struct oci_mount *mount)
{
    return (oci_mount_is_bind(mount) || text_is(mount->type, "overlay")) && !mount_is_readonly(arena, mount);
}

void harden_watch(struct plan *plan, const struct facts *facts)
{
    const struct profile *profile = &plan->saved.profile;
    if (!profile_watches(profile))
        return;
    const char *reason = obstacle(profile, facts);
    if (reason) {
        plan_refuse(plan, RULE_WATCH, "watch", "the profile has watch, but %s, or unset watch", reason);
        return;
    }
    if (facts->watch_files_problem) {
        plan_refuse(plan, RULE_WATCH, "watch.files",
                    "the profile has watch.files, but %s, or unset watch.files: watch.programs works here",
                    facts->watch_files_problem);
        return;
    }

    if (profile->watch.programs)
        plan_note(plan, "Each program that is run is logged, with its arguments.");
    if (!profile->watch.files)
        return;
    list_each (mount, plan->config.mounts)
        if (is_writable_bind(plan->arena, mount))
            strings_add(plan->arena, &plan->watched_binds, mount->destination);
    if (plan->watched_binds.count)
        plan_note(plan, "Changed files are logged in %s.",
                  strings_join(plan->arena, &plan->watched_binds, ", "));
    else
        plan_note(plan, "No changed file is logged, since there is no writable bind.");
}
