/* Makes plans: the order in which the rules apply to a container, an exec and an update. */
#include "runtime/isolation/tier.h"
#include "runtime/plan/baseline.h"
#include "runtime/plan/floor.h"
#include "runtime/plan/harden.h"
#include "runtime/plan/host_paths.h"
#include "runtime/plan/surprises.h"

/* Does for `sandbox` what an engine, or its user, would have done. */
static void stand_in_for_engine(struct plan *plan, const struct plan_request *request)
{
    struct saved_plan *saved = &plan->saved;
    struct oci_process *process = &plan->config.process;
    saved->has_no_engine = true;
    saved->also_allowed = request->also_allowed;
    saved->also_asks = request->also_asks;
    saved->ports = request->ports;
    saved->recording = request->recording;
    network_add_requested(plan->arena, saved, &saved->profile.network);
    process->no_new_privileges = process->no_new_privileges && !saved->profile.sudo;
    /* As pid 1, the command would ignore every signal that it has no handler for. */
    saved->profile.init = true;
    adopt_session(plan, request);
    pin_readonly_binds(plan);
    /* Mount points are made before anything is protected, and with our privileges. */
    list_each (mount, plan->config.mounts)
        if (request->has_image && mount->flag)
            strings_add(plan->arena, &plan->rootfs.shielded_binds, mount->destination);

    /* The tier `wasm` refuses any other working directory, and no flag of `sandbox` sets one. */
    if (saved->profile.isolation != ISOLATION_WASM)
        return;
    if (oci_mount_find(&plan->config, process->cwd))
        plan_advise(plan, "%s is not the working directory, since WASI has none; use absolute paths.",
                    process->cwd);
    process->cwd = "/";
}

/* CRIU would silently drop a Landlock domain, and turn the errors that a listener gives into ENOSYS. */
static void confine(struct plan *plan, const struct facts *facts, bool is_saved_by_criu)
{
    struct seccomp_baseline *baseline = baseline_for(plan->arena, &plan->saved);
    baseline->wants_listener = !is_saved_by_criu;
    plan->launch.baseline = baseline;
    /*
     * Landlock gives each exec a domain of its own, from which it cannot inspect the processes of another.
     * Platforms expect to do that. So "same-ids" does without Landlock if its ids own nothing on the host,
     * since that also holds should the mounts fail to confine it.
     */
    bool skips_landlock = plan->saved.profile.user == USER_SAME_IDS && plan->saved.ids == IDS_UNUSED &&
                          !plan->config.root.readonly;
    plan->launch.use_landlock = !is_saved_by_criu && !skips_landlock && facts->has_landlock;
    if (skips_landlock)
        plan_note(plan, "Landlock is not used, so that the processes of one exec can see those of another.");
    else if (!facts->has_landlock)
        plan_note(plan, "This kernel has no usable Landlock, so that second wall is missing.");
}

const struct plan *plan_make(struct arena *arena, const struct facts *facts, struct oci_config config)
{
    struct plan *plan = plan_new(arena, NULL, config);
    plan->rootfs.no_pivot = facts->request.no_pivot;
    if (facts->is_bare)
        return plan;
    adopt_profile(plan, facts);
    if (plan->refusals.count)
        return plan;

    if (facts->request.has_no_engine)
        stand_in_for_engine(plan, &facts->request);
    plan->saved.placeholders = facts->trust.placeholders;
    plan->saved.has_broker = facts->trust.roots != NULL;
    add_workspace_paths(plan, facts);
    harden(plan, facts, &plan->config);
    protect_workspaces(plan, facts);
    /* After the floor has judged the config's mounts, because it would refuse a bind of our own files. */
    add_own_mounts(plan, facts);
    harden_disk(plan, facts);
    harden_watch(plan, facts);
    foresee_lost_files(plan, facts);
    foresee_failing_sudo(plan);
    confine(plan, facts, checkpoint_uses_criu(&plan->saved.profile));
    plan->launch.wrapper = plan->reaper;
    /* CRIU cannot save a socket that leads out of the container. */
    plan->launch.job_wrapper = plan->saved.profile.checkpoint ? NULL : plan->reaper;
    plan->saved.runs_execs_as_jobs = plan->launch.job_wrapper && plan->saved.has_no_engine;
    plan->launch.holds_network = true;
    plan->launch.signals_execs = plan->saved.session;
    plan->launch.user_namespace_last = plan->needs_id_range || plan->saved.ids == IDS_HOST;
    plan->launch.reopens_null = plan->saved.ids == IDS_HOST;
    plan->pod = host_pod_name(arena, facts);
    list_each (source, facts->sources)
        if (host_source_is_termination_log(facts, source))
            plan->saved.termination_log = source->names.items[0];
    /* A tier wraps the container as it is planned so far, so no rule that changes the config may follow. */
    tier_plan_container(plan, facts);
    judge_checkpoints(plan, facts);
    return plan;
}

/* The HOME that we chose is for the container's own user. Another gets theirs from /etc/passwd, as under
 * runc. */
static void settle_home(struct plan *plan, const struct oci_process *first, struct oci_process *process)
{
    const char *home = oci_env_get(first, "HOME"), *asked = oci_env_get(process, "HOME");
    bool is_same_user = process->user.uid == first->user.uid;
    /* The very same string, and not just an equal one: it came with the config, and not from --env. */
    bool is_inherited = home && asked == home;
    if (home && is_same_user && text_is_empty(asked))
        oci_env_set(plan->arena, process, "HOME", home);
    else if (is_inherited && !is_same_user && plan->saved.chose_home)
        oci_env_set(plan->arena, process, "HOME", "");
}

const struct plan *plan_exec(struct arena *arena, const struct facts *facts, const struct saved_plan *saved,
                             struct oci_config config, struct oci_process asked)
{
    struct plan *plan = plan_new(arena, saved, config);
    struct oci_process *process = &plan->config.process;
    *process = asked;
    /* Engines leave the labels out, and this process must not be the only unconfined one in the container. */
    if (text_is_empty(process->apparmor_profile))
        process->apparmor_profile = config.process.apparmor_profile;
    if (text_is_empty(process->selinux_label))
        process->selinux_label = config.process.selinux_label;
    if (!saved)
        return plan;

    floor_judge_process(plan, process);
    process->no_new_privileges |= config.process.no_new_privileges;
    plan->launch.reopens_null = saved->ids == IDS_HOST;
    harden_process(plan, facts, process);
    harden_credentials(plan, process);
    settle_home(plan, &config.process, process);
    if (!facts->is_rootless)
        check_not_host_root(plan, &config, process);
    foresee_failing_sudo(plan);
    confine(plan, facts, false);
    plan->launch.wrapper = saved->reaps_execs ? INIT_IN_CONTAINER : NULL;
    plan->launch.job_wrapper = saved->runs_execs_as_jobs ? INIT_IN_CONTAINER : NULL;
    tier_plan_exec(plan, facts);
    return plan;
}

const struct plan *plan_update(struct arena *arena, const struct saved_plan *saved, struct oci_config config,
                               struct oci_resources update)
{
    struct plan *plan = plan_new(arena, saved, config);
    struct oci_resources *limits = &plan->config.linux.resources;
    /* Engines repeat their own device rules here, without those that were added at create. */
    update.devices = (struct oci_device_rules){0};
    if (saved)
        harden_update(plan, &update);
    plan->changed_limits = update;

    /*
     * The next update is judged against the config's limits, so merge this one into them. Decoding keeps the
     * members that a document leaves out, but it replaces a map whole.
     */
    list_each (entry, limits->unified)
        if (!string_map_get(&update.unified, entry->key))
            string_map_set(arena, &update.unified, entry->key, entry->value);
    const struct json *document = shape_encode(arena, &oci_resources_shape, &update);
    struct error err;
    if (shape_decode(arena, &oci_resources_shape, document, NULL, limits, &err) < 0)
        plan_refuse(plan, RULE_LIMIT_CEILING, "linux.resources", "%s; correct it", err.message);
    return plan;
}

static void move_to_range(struct arena *arena, struct oci_id_mappings *mappings, uint32_t first)
{
    struct oci_id_mappings planned = *mappings;
    *mappings = (struct oci_id_mappings){0};
    list_each (range, planned) {
        uint32_t offset = range->host_id - FIRST_ID_RANGE;
        *list_add(arena, mappings) = (struct oci_id_mapping){
            range->container_id, offset < ID_RANGE_SIZE ? first + offset : range->host_id, range->size};
    }
}

static void move_mounts_to_range(struct arena *arena, struct oci_mounts *mounts, uint32_t first)
{
    struct oci_mounts planned = *mounts;
    *mounts = (struct oci_mounts){0};
    list_append(arena, mounts, planned);
    list_each (mount, *mounts) {
        move_to_range(arena, &mount->uid_mappings, first);
        move_to_range(arena, &mount->gid_mappings, first);
    }
}

const struct plan *plan_with_id_range(const struct plan *plan, uint32_t first)
{
    struct arena *arena = plan->arena;
    struct plan *moved = arena_new(arena, struct plan);
    *moved = *plan;
    move_to_range(arena, &moved->config.linux.uid_mappings, first);
    move_to_range(arena, &moved->config.linux.gid_mappings, first);
    move_mounts_to_range(arena, &moved->config.mounts, first);
    move_mounts_to_range(arena, &moved->rootfs.layers, first);
    return moved;
}
