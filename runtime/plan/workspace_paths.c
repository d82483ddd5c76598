/* Makes the absolute paths that a workspace holds lead somewhere: to its Git directory, and to itself. */
#include "runtime/plan/floor.h"
#include "runtime/plan/harden.h"
#include "specs/base/path.h"

/*
 * Whether a mount point there would be made in a directory of the host's, or would hide another mount.
 * `later` is one that is made afterwards, or NULL.
 */
static bool is_taken(const struct oci_config *config, const char *path, const struct oci_mount *later)
{
    list_each (mount, config->mounts)
        if ((mount != later && path_below(mount->destination, path)) ||
            (path_below(path, mount->destination) && !text_is(mount->type, "tmpfs")))
            return true;
    return false;
}

static bool is_shown(const struct facts *facts, const struct oci_config *config, const char *path)
{
    list_each (mount, config->mounts) {
        const struct source_facts *source = facts_of_source(facts, mount->source);
        if (source && oci_mount_is_bind(mount) && path_below(path, source->names.items[0]))
            return true;
    }
    return false;
}

struct strings checkouts_to_mask(struct arena *arena, const struct facts *facts,
                                 const struct source_facts *repository)
{
    struct strings checkouts = {0};
    list_each (file, repository->found.files) {
        if (!repository->checkout || file->kind != PROTECTED_WORKTREE || !file->has_target ||
            file->is_leftover)
            continue;
        const char *checkout = path_parent(arena, file->target);
        bool is_asked_for = false;
        list_each (source, facts->sources)
            is_asked_for |=
                !source->checkout && source->depth && path_below(checkout, source->names.items[0]);
        if (!is_asked_for && !text_is_empty(path_below(checkout, repository->path)))
            strings_add(arena, &checkouts, checkout);
    }
    return checkouts;
}

/* A bare repository often has its worktrees inside. Then it is mounted first, unless a mask would hide the
 * bind. */
static bool goes_beneath(const struct source_facts *source, const struct oci_mount *bind,
                         const struct strings *masks)
{
    list_each (mask, *masks)
        if (path_below(bind->destination, *mask))
            return false;
    return text_is(bind->destination, source->names.items[0]) &&
           path_below(bind->destination, source->git_directory);
}

/* Nobody asked for this mount. So if the floor would refuse it, the container runs without. */
static const char *obstacle_to(const struct plan *plan, const struct facts *facts, struct oci_mount mount,
                               const struct oci_mount *later)
{
    struct oci_config alone = {.root = plan->config.root, .mounts = {&mount, 1, 0}};
    struct plan trial = {.arena = plan->arena, .saved = plan->saved};
    floor_judge_mounts(&trial, facts, &alone);
    if (trial.refusals.count)
        return arena_format(plan->arena, "the rule %s forbids that", trial.refusals.items[0].rule);
    if (!facts->root_takes_mount_points || is_taken(&plan->config, mount.destination, later))
        return "the container has no place for it";
    return NULL;
}

static void add_git_directory(struct plan *plan, const struct facts *facts, size_t index)
{
    struct arena *arena = plan->arena;
    const struct oci_mount bind = plan->config.mounts.items[index];
    const struct source_facts *source = facts_of_source(facts, bind.source);
    if (!source || !oci_mount_is_bind(&bind) || mount_is_readonly(arena, &bind))
        return;
    const struct protected_file *git_file = protected_find(&source->found, ".git");
    const char *directory = source->git_directory;
    if (!directory && git_file && git_file->has_target && !is_shown(facts, &plan->config, git_file->target))
        plan_advise(plan,
                    "Git will not work in %s: its .git file names a directory that does not name it in turn. "
                    "If the worktree was moved, run `git worktree repair` there.",
                    bind.destination);
    if (!directory || is_shown(facts, &plan->config, directory))
        return;

    /* A review has no place for changes outside the workspace. */
    bool is_reviewed = facts->request.review && text_is(bind.destination, facts->request.workspace);
    struct oci_mount added = oci_mount_new(arena, directory, "bind", directory,
                                           is_reviewed ? "rbind ro " OWN_MOUNT : "rbind " OWN_MOUNT);
    added.uid_mappings = bind.uid_mappings;
    added.gid_mappings = bind.gid_mappings;
    const struct strings masks = checkouts_to_mask(arena, facts, facts_of_source(facts, directory));
    bool is_first = goes_beneath(source, &bind, &masks);
    const char *obstacle =
        obstacle_to(plan, facts, added, is_first ? &plan->config.mounts.items[index] : NULL);
    if (obstacle) {
        plan_advise(plan, "Git will not work in %s: that needs %s, and %s.", bind.destination,
                    text_printable(arena, directory), obstacle);
        return;
    }
    if (is_reviewed)
        plan_advise(plan, "Git can read but not commit in %s, as its repository lies outside the review.",
                    bind.destination);
    insert_mount(plan, RULE_GIT_DIRECTORY, &plan->config, is_first ? index : plan->config.mounts.count,
                 added);
    list_each (mask, masks)
        require_path(plan, RULE_GIT_DIRECTORY, "linux.maskedPaths", &plan->config.linux.masked_paths, *mask);
}

void add_workspace_paths(struct plan *plan, const struct facts *facts)
{
    /* From the last, since a mount may be inserted at the index. */
    for (size_t i = plan->config.mounts.count; i-- > 0;)
        add_git_directory(plan, facts, i);

    const char *destination = facts->request.workspace;
    const struct oci_mount *workspace = destination ? oci_mount_find(&plan->config, destination) : NULL;
    if (!workspace || is_taken(&plan->config, workspace->source, NULL))
        return;
    plan->rootfs.link = workspace->source;
    plan->rootfs.link_target = destination;
    plan_change(plan, RULE_WORKSPACE, workspace->source, NULL, json_string(plan->arena, destination));
}
