/* What a container must be like to be checkpointed, and a checkpoint to be restored. */
#include "runtime/isolation/tier.h"
#include "runtime/plan/baseline.h"
#include "runtime/plan/harden.h"

/* Adds a value to the manifest. Stacked mounts have the same name, so their values are joined. */
static void note(struct arena *arena, struct manifest *manifest, const char *name, const struct json *value)
{
    const char *earlier = string_map_get(&manifest->confinement, name);
    const char *text = value ? json_format(arena, value, JSON_ONE_LINE).bytes : "null";
    string_map_set(arena, &manifest->confinement, name,
                   earlier ? arena_format(arena, "%s,%s", earlier, text) : text);
}

static void note_members(struct arena *arena, struct manifest *manifest, const struct json *config,
                         const char *parent, const char *names)
{
    split_each (key, arena, names, ' ')
        note(arena, manifest, arena_format(arena, "%s.%s", parent, key),
             json_member(json_member(config, parent), key));
}

/* Leaves out our own mounts, and every source, since an engine makes new ones for each container. */
static void note_mounts(struct arena *arena, struct manifest *manifest, const struct oci_config *config)
{
    list_each (mount, config->mounts) {
        struct oci_mount bare = *mount;
        bare.source = NULL;
        if (!strings_contain(&mount->options, OWN_MOUNT))
            note(arena, manifest, arena_format(arena, "mounts[%s]", mount->destination),
                 shape_encode(arena, &oci_mount_shape, &bare));
    }
}

/* Stored checkpoints are compared with this, so its names and values must not change. */
static struct manifest manifest_of(const struct plan *plan, const struct oci_config *config)
{
    struct arena *arena = plan->arena;
    struct manifest manifest = {.version = MANIFEST_VERSION};
    const struct json *tree = shape_encode(arena, &oci_config_shape, config);
    const struct seccomp_baseline *baseline = baseline_for(arena, &plan->saved);
    note(arena, &manifest, "isolation", json_string(arena, tier_of(&plan->saved.profile)->name));
    note(arena, &manifest, "init", json_boolean(arena, plan->saved.profile.init));
    note(arena, &manifest, "showDenials", json_boolean(arena, plan->saved.has_agent_folder));
    note(arena, &manifest, "seccomp exceptions",
         shape_encode(arena, &oci_seccomp_shape, &baseline->exceptions));
    note(arena, &manifest, "seccomp baseline", shape_encode(arena, &oci_seccomp_shape, &baseline->allowlist));
    note(arena, &manifest, MANIFEST_PINNED_PATHS,
         shape_encode(arena, &strings_shape, &plan->rootfs.pinned_paths));
    note_members(arena, &manifest, tree, "process",
                 "user capabilities noNewPrivileges rlimits apparmorProfile selinuxLabel terminal");
    note_members(arena, &manifest, tree, "root", "readonly");
    note_members(arena, &manifest, tree, "linux", "seccomp devices maskedPaths readonlyPaths mountLabel");
    note(arena, &manifest, "linux.resources.devices",
         json_member(json_member(json_member(tree, "linux"), "resources"), "devices"));
    note_mounts(arena, &manifest, config);
    return manifest;
}

static const char *first_missing(const struct manifest *from, const struct manifest *in)
{
    list_each (pair, from->confinement)
        if (!text_is(string_map_get(&in->confinement, pair->key), pair->value))
            return pair->key;
    return NULL;
}

static void compare(struct plan *plan, const struct manifest *saved, const struct manifest *wanted)
{
    const char *name = first_missing(wanted, saved);
    if (name || (name = first_missing(saved, wanted)))
        plan_refuse(plan, RULE_CHECKPOINT, "--image-path",
                    "the checkpoint differs in \"%.200s\" from what the profile %s makes of this config; "
                    "restore with the config and profile that it was taken under",
                    name, plan->saved.profile_name);
}

static void refuse(struct plan *plan, const char *path, const char *what, const char *remedy)
{
    plan_refuse(plan, RULE_CHECKPOINT, path,
                "%s cannot be checkpointed; %s, or unset \"checkpoint\" in the profile %s", what, remedy,
                plan->saved.profile_name);
}

static void judge_namespaces(struct plan *plan, const struct oci_config *config)
{
    const char *const own[] = {"pid", "ipc", "uts"};
    if (oci_namespace_find(config, "user"))
        refuse(plan, "linux.namespaces", "a container with a user namespace",
               "run it as root, under a profile whose \"user\" is \"non-root\"");
    array_each (type, own)
        if (!oci_namespace_is_new(config, *type))
            refuse(plan, "linux.namespaces",
                   arena_format(plan->arena, "a container that shares its %s namespace", *type),
                   "give it one of its own");
}

static void judge_for_criu(struct plan *plan, const struct facts *facts)
{
    static const char *const stream_names[STREAMS] = {"stdin", "stdout", "stderr"};
    const struct oci_config *config = &plan->config;
    judge_namespaces(plan, config);
    if (plan->rootfs.disposable_root_size)
        refuse(plan, "root", "a disposable root", "set \"root\" to \"read-only\"");
    if (config->process.terminal)
        refuse(plan, "process.terminal", "a container with a terminal", "run it without one");
    if (config->linux.seccomp && !text_is_empty(config->linux.seccomp->listener_path))
        refuse(plan, "linux.seccomp.listenerPath", "a seccomp agent's listener", "remove it");
    if (facts->request.inherited_fds > STREAMS)
        plan_refuse(plan, RULE_CHECKPOINT, "--preserve-fds",
                    "descriptors that are passed on cannot be checkpointed; pass on stdio alone");
    /* In a restore these hooks would run outside the container, as root. */
    if (facts->request.checkpoint && config->hooks.start_container.count)
        plan_refuse(plan, RULE_CHECKPOINT, "hooks.startContainer",
                    "a restore cannot run startContainer hooks; remove them");
    /* Only Landlock keeps a workload from opening such a stream again with more rights, and CRIU has none. */
    list_each (stream, facts->streams) {
        const char *name = stream_names[list_index(facts->streams, stream)];
        if (!*stream)
            refuse(plan, name, arena_format(plan->arena, "a file, socket or terminal as %s", name),
                   "use a pipe or /dev/null");
    }
    plan->manifest.externals.streams = facts->streams;

    plan_warn(plan,
              "the profile has checkpoints, so the container runs without Landlock, and the system calls "
              "that it is denied are not logged");
    /* This is no refusal, since CRIU can be installed while the container runs. */
    if (facts->criu_problem)
        plan_warn(plan, "the container cannot be checkpointed yet: %s", facts->criu_problem);
}

static void require_enabled(struct plan *plan)
{
    if (!plan->saved.profile.checkpoint)
        plan_refuse(plan, RULE_CHECKPOINT, "checkpoint",
                    "the profile %s has no checkpoints; set \"checkpoint\": true in it before the "
                    "container is created",
                    plan->saved.profile_name);
}

void judge_checkpoints(struct plan *plan, const struct facts *facts)
{
    const struct profile *profile = &plan->saved.profile;
    if (facts->request.checkpoint)
        require_enabled(plan);
    if (!profile->checkpoint)
        return;
    plan->manifest = manifest_of(plan, &plan->config);
    /* A restored container keeps its protection, and so its next checkpoint keeps the version. */
    if (facts->request.checkpoint)
        plan->manifest.version = facts->restored.version;

    if (facts->request.has_no_engine)
        plan_refuse(plan, RULE_CHECKPOINT, "checkpoint",
                    "a sandbox has no bundle to be restored with; choose a profile without \"checkpoint\"");
    if (!tier_of(profile)->has_checkpoints)
        plan_refuse(plan, RULE_CHECKPOINT, "checkpoint",
                    "the tier %s has no checkpoints; unset \"checkpoint\" in the profile %s",
                    tier_of(profile)->name, plan->saved.profile_name);
    if (profile->credentials.count)
        plan_refuse(
            plan, RULE_CHECKPOINT, "credentials",
            "placeholders and their CA do not outlive a container; take \"checkpoint\" or \"credentials\" out of the profile %s",
            plan->saved.profile_name);
    if (profile->network.requests.count || profile->network.max_sent)
        plan_refuse(
            plan, RULE_CHECKPOINT, "network",
            "the CA of network.requests and the count of network.maxSent do not outlive a container; take those or \"checkpoint\" out of the profile %s",
            plan->saved.profile_name);
    if (checkpoint_uses_criu(profile))
        judge_for_criu(plan, facts);
    if (facts->request.checkpoint)
        compare(plan, &facts->restored, &plan->manifest);
}

const struct plan *plan_checkpoint(struct arena *arena, const struct saved_plan *saved,
                                   const struct checkpoint *checkpoint)
{
    struct plan *plan = plan_new(arena, saved, (struct oci_config){0});
    require_enabled(plan);
    if (saved->profile.isolation == ISOLATION_GVISOR && checkpoint->leave_running)
        plan_refuse(
            plan, RULE_CHECKPOINT, "--leave-running",
            "the tier gvisor ends a container when it saves it; leave out --leave-running, and restore it");
    return plan;
}
