/* The files that we make for a container, and the mounts that show them. */
#include "runtime/audit/writer.h"
#include "runtime/plan/harden.h"
#include "specs/base/path.h"

#define LIMITS_VERSION 1
/* The size of the overlay that keeps a sandbox's image as it is. */
#define MOUNT_POINTS_SIZE (UINT64_C(1) << 20)
#define WRITABLE_IMAGE_SIZE (UINT64_C(512) << 20)

void add_own_file(struct plan *plan, const char *rule, const char *name, const char *path_inside,
                  const char *content)
{
    *list_add(plan->arena, &plan->files) =
        (struct planned_file){FILE_REGULAR, name, content, path_inside, rule};
}

/*
 * `source` is absolute, or a name in the state directory. Callers choose the earliest `index` that they can.
 * After a bind, a symlink in the image could point into that, and we would make the mount point on the host.
 */
static void bind_own(struct plan *plan, const struct facts *facts, const char *rule, size_t index,
                     const char *source, const char *destination)
{
    struct arena *arena = plan->arena;
    insert_mount(plan, rule, &plan->config, index,
                 oci_mount_new(arena, destination, "bind", path_from(arena, facts->state_directory, source),
                               "bind ro nosuid nodev " OWN_MOUNT));
}

/* The index for a mount of ours in /dev. Any later, and a symlink in the image could have put a bind over
 * that. */
static size_t index_after_dev(const struct oci_config *config)
{
    size_t index = 0;
    list_each (mount, config->mounts)
        if (text_is(mount->destination, "/dev"))
            index = list_index(config->mounts, mount) + 1;
    return index;
}

static void add_limit(struct arena *arena, struct json *limits, const char *key, int64_t value)
{
    json_add(limits, key, value > 0 ? json_signed(arena, value) : json_new(arena, JSON_NULL));
}

const char *limits_file_content(struct arena *arena, const struct saved_plan *saved,
                                const struct oci_resources *resources)
{
    const struct oci_cpu *cpu = &resources->cpu;
    double share = cpu->period.value ? (double)cpu->quota.value / (double)cpu->period.value : 0;
    struct json *limits = json_new(arena, JSON_OBJECT);
    json_add(limits, "version", json_unsigned(arena, LIMITS_VERSION));
    json_add(limits, "profile", json_string(arena, saved->profile_name));
    add_limit(arena, limits, "memoryBytes", resources->memory.limit.value);
    add_limit(arena, limits, "milliCpus", share < INT32_MAX ? (int64_t)(share * 1000 + 0.5) : 0);
    add_limit(arena, limits, "pids", resources->pids.limit.value);
    add_limit(arena, limits, "timeoutMs", (int64_t)saved->profile.limits.timeout);
    add_limit(arena, limits, "diskBytes", (int64_t)saved->profile.limits.disk);
    json_add(limits, "network", shape_encode(arena, ENUM_OF(NETWORK_MODES), &saved->profile.network.mode));
    return arena_format(arena, "%s\n", json_format(arena, limits, JSON_INDENTED).bytes);
}

static const char *agent_folder_inside(const struct plan *plan)
{
    return plan->saved.profile.user == USER_SAME_IDS ? AGENT_FOLDER_IN_DEV : AGENT_FOLDER_INSIDE;
}

static void add_agent_file(struct plan *plan, const char *name, const char *content)
{
    add_own_file(plan, RULE_SHOW_DENIALS, path_from(plan->arena, AGENT_FOLDER, name),
                 path_from(plan->arena, agent_folder_inside(plan), name), content);
}

/* A Kubernetes pod has one, so that any of its containers shows why another, or an earlier one, failed. */
static void add_denials_file(struct plan *plan, const struct facts *facts)
{
    add_agent_file(plan, path_last(RECENT_DENIALS), "");
    if (!facts->identity.pod || !facts->pause.id)
        return;
    struct planned_file *file = &plan->files.items[plan->files.count - 1];
    file->kind = FILE_SHARED;
    file->content = arena_format(plan->arena, "../%s/" RECENT_DENIALS, facts->pause.id);
}

/*
 * Its mount point must not be made in a directory of the host's, and it must hide none of the config's
 * mounts.
 */
static void add_agent_folder(struct plan *plan, const struct facts *facts)
{
    const struct oci_config *config = &plan->config;
    const char *inside = agent_folder_inside(plan);
    bool is_in_dev = text_is(inside, AGENT_FOLDER_IN_DEV);
    bool has_place = is_in_dev || facts->root_takes_mount_points, is_taken = false;
    size_t index = 0;
    list_each (mount, config->mounts) {
        if (text_is_one_of(mount->destination, is_in_dev ? "/dev" : "/run /var/run")) {
            has_place = text_is(mount->type, "tmpfs") && !oci_mount_is_bind(mount);
            index = list_index(config->mounts, mount) + 1;
        }
        is_taken = is_taken || path_below(mount->destination, inside);
    }
    if (!has_place || is_taken) {
        plan_note(plan, "There is no place for %s, so the workload cannot read its denials.", inside);
        return;
    }

    plan->saved.has_agent_folder = true;
    files_add(plan->arena, &plan->files, FILE_DIRECTORY, AGENT_FOLDER, NULL);
    add_denials_file(plan, facts);
    add_agent_file(plan, LIMITS_FILE,
                   limits_file_content(plan->arena, &plan->saved, &config->linux.resources));
    if (plan->saved.profile.limits.timeout)
        add_agent_file(plan, DEADLINE_FILE, NULL); /* `start` writes it */
    bind_own(plan, facts, RULE_SHOW_DENIALS, index, AGENT_FOLDER, inside);
}

static bool is_readonly(struct arena *arena, const struct oci_config *config, const char *path)
{
    bool result = config->root.readonly;
    list_each (mount, config->mounts)
        result = path_below(path, mount->destination) ? mount_is_readonly(arena, mount) : result;
    return result;
}

static void bind_trust_file(struct plan *plan, const struct facts *facts, const char *destination)
{
    size_t index = config_covers(&plan->config, destination) ? plan->config.mounts.count : 0;
    bind_own(plan, facts, RULE_CREDENTIALS, index, TRUST_FILE, destination);
}

/* The broker's own CA is added to these files once the broker has started, before the workload runs. */
static void add_trust(struct plan *plan, const struct facts *facts)
{
    add_own_file(plan, RULE_CREDENTIALS, TRUST_FILE, TRUST_INSIDE, facts->trust.roots);
    bind_own(plan, facts, RULE_CREDENTIALS, index_after_dev(&plan->config), TRUST_FILE, TRUST_INSIDE);
    add_own_file(plan, RULE_CREDENTIALS, JAVA_TRUST_FILE, JAVA_TRUST_INSIDE, "");
    bind_own(plan, facts, RULE_CREDENTIALS, index_after_dev(&plan->config), JAVA_TRUST_FILE,
             JAVA_TRUST_INSIDE);
    /* A bundle that is writable stays uncovered: update-ca-certificates could not replace a mount point. */
    list_each (bundle, facts->trust.bundles)
        if (is_readonly(plan->arena, &plan->config, *bundle))
            bind_trust_file(plan, facts, *bundle);
    list_each (file, facts->trust.unusable)
        plan_warn(plan, "%s is not trusted: it is no PEM file of up to 2 MiB",
                  text_printable(plan->arena, *file));
}

/* The kernel does an overlay's own work as root, who made it. So root needs an id in each layer. */
static void map_root(struct arena *arena, struct oci_id_mappings *map)
{
    bool has_root = false;
    list_each (range, *map)
        has_root = has_root || range->container_id == 0 || range->host_id == 0;
    if (map->count && !has_root)
        *list_add(arena, map) = (struct oci_id_mapping){0, 0, 1};
}

/* Mounts the review directory beneath the workspace, with the same owners. The mechanism joins the two. */
static void add_review(struct plan *plan, const struct plan_request *request)
{
    struct oci_mount *workspace = oci_mount_find(&plan->config, request->workspace);
    map_root(plan->arena, &workspace->uid_mappings);
    map_root(plan->arena, &workspace->gid_mappings);
    if (request->discards_review) {
        show_snapshot_review(plan, request);
        return;
    }

    plan->rootfs.untouched_source = workspace->source;
    struct oci_mount changes = *workspace;
    changes.source = request->review;
    insert_mount(plan, RULE_REVIEW, &plan->config, list_index(plan->config.mounts, workspace), changes);
}

/* Zombies count towards a pids limit, and a pid 1 such as `sleep` never reaps those that an exec leaves. */
static bool needs_exec_reaper(const struct plan *plan)
{
    const struct profile *profile = &plan->saved.profile;
    const struct oci_mount *dev = oci_mount_find(&plan->config, "/dev");
    bool has_place = !dev || !oci_mount_is_bind(dev);
    /* CRIU saves only the descendants of pid 1, so with checkpoints the orphans have to go there. */
    return plan->config.linux.resources.pids.limit.value > 0 && profile->isolation == ISOLATION_NATIVE &&
           !profile->checkpoint && has_place;
}

/* `docker run --init`. Behind ours it would print a warning into the workload's output. */
static bool has_docker_init(const struct plan *plan)
{
    const char *path = "/sbin/docker-init";
    const struct strings *args = &plan->config.process.args;
    const struct oci_mount *mount = oci_mount_find(&plan->config, path);
    return plan->saved.profile.isolation == ISOLATION_NATIVE && mount && oci_mount_is_bind(mount) &&
           args->count && text_is(args->items[0], path);
}

static void add_init(struct plan *plan, const struct facts *facts)
{
    /* In a pod's shared pid namespace, it is the pause container that reaps. */
    if (!oci_namespace_is_new(&plan->config, "pid") || has_docker_init(plan))
        return;
    if (plan->saved.profile.init)
        plan->reaper = INIT_IN_CONTAINER;
    else
        plan->saved.reaps_execs = needs_exec_reaper(plan);
    if (plan->reaper || plan->saved.reaps_execs)
        bind_own(plan, facts, RULE_INIT, index_after_dev(&plan->config), facts->init_program,
                 INIT_IN_CONTAINER);
}

static void add_configs(struct plan *plan, const struct facts *facts)
{
    const char *source = path_from(plan->arena, facts->state_directory, COPIES_FOLDER "/" CONFIGS_FOLDER);
    insert_mount(
        plan, RULE_PROTECT, &plan->config, index_after_dev(&plan->config),
        oci_mount_new(plan->arena, CONFIGS_INSIDE, "bind", source, "bind nosuid nodev noexec " OWN_MOUNT));
}

void add_own_mounts(struct plan *plan, const struct facts *facts)
{
    /* Images leave /etc/hosts to the engine, and without it not even "localhost" resolves. */
    if (facts->hosts)
        add_own_file(plan, RULE_NETWORK, "hosts", "/etc/hosts",
                     arena_format(plan->arena, SANDBOX_HOSTS "%s", facts->hosts));
    if (facts->resolv_conf)
        add_own_file(plan, RULE_NETWORK, "resolv.conf", RESOLV_CONF, facts->resolv_conf);
    if (facts->request.git_config)
        add_own_file(plan, RULE_AGENT, "gitconfig", "/etc/gitconfig", facts->request.git_config);
    /* So far the files are replacements for the image's own, such as /etc/passwd. */
    list_each (file, plan->files)
        bind_own(plan, facts, file->rule, 0, file->name, file->path_inside);

    if (plan->saved.profile.show_denials)
        add_agent_folder(plan, facts);
    if (saved_plan_has_broker(&plan->saved))
        add_trust(plan, facts);
    add_init(plan, facts);
    if (plan->shows_configs)
        add_configs(plan, facts);
    if (facts->request.review)
        add_review(plan, &facts->request);
    if ((facts->request.has_image || facts->request.root_layers.count) && !plan->rootfs.disposable_root_size)
        plan->rootfs.disposable_root_size =
            plan->config.root.readonly ? MOUNT_POINTS_SIZE : WRITABLE_IMAGE_SIZE;
    if (facts->request.session || facts->request.home_layers.count)
        add_kept_files(plan, facts);
}
