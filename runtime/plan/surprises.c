#include "runtime/plan/surprises.h"

#include "runtime/plan/harden.h"
#include "specs/base/path.h"

#define SUDO_PROGRAMS "sudo doas"

void add_unlogged_failures(struct arena *arena, const struct profile *profile, struct strings *sentences)
{
    if (profile->root == ROOT_READ_ONLY)
        strings_add(arena, sentences,
                    "Writes to the read-only root fail, and are not logged. If the workload reports "
                    "\"Read-only file system\", or that sudo cannot work, use the profile workbench.");
    if (profile->root == ROOT_DISPOSABLE)
        strings_add(
            arena, sentences,
            "Changes to the root go to memory and are thrown away; docker cp, commit and restart do not "
            "see them. To keep them, use the profile workbench.");
}

static void judge_build_step(struct plan *plan, const struct strings *covered)
{
    if (plan->saved.profile.root != ROOT_AS_ASKED)
        plan_refuse(
            plan, RULE_ROOT, "root",
            "this is a step of docker build, and its layer would be empty, because the profile %s keeps "
            "no change to the root; build under the profile workbench",
            plan->saved.profile_name);
    else
        plan_warn(
            plan,
            "what this step of docker build writes in %s will be missing from the image; build under the "
            "profile workbench",
            strings_join(plan->arena, covered, ", "));
}

void foresee_lost_files(struct plan *plan, const struct facts *facts)
{
    struct arena *arena = plan->arena;
    if (!facts->request.has_no_engine)
        add_unlogged_failures(arena, &plan->saved.profile, &plan->notes);

    struct strings covered = plan->scratch_directories;
    if (plan->rootfs.disposable_root_size)
        strings_add(arena, &covered, "/");
    /* Other engines copy through the running container, and so reach what it sees. */
    if (!facts->is_docker || !covered.count)
        return;
    if (facts->is_build_step)
        judge_build_step(plan, &covered);
    add_own_file(plan, RULE_SCRATCH, COVERED_FILE, NULL,
                 json_format(arena, shape_encode(arena, &strings_shape, &covered), JSON_ONE_LINE).bytes);
}

/* Only where a command begins, so that a script which asks whether sudo exists does not count. */
static const char *sudo_in_script(struct arena *arena, const char *script)
{
    const char *separators = ";&|(\n";
    for (const char *command = script; *command; command += strcspn(command, separators)) {
        command += strspn(command, ";&|(\n \t");
        const char *program = path_last(arena_copy(arena, command, strcspn(command, ";&|()\n \t")));
        if (text_is_one_of(program, SUDO_PROGRAMS))
            return program;
    }
    return NULL;
}

static const char *sudo_in_arguments(struct arena *arena, const struct strings *args)
{
    if (!args->count)
        return NULL;
    const char *program = path_last(args->items[0]);
    if (text_is_one_of(program, SUDO_PROGRAMS))
        return program;
    for (size_t i = 1; i + 1 < args->count && text_is_one_of(program, "sh bash dash ash zsh"); i++)
        if (args->items[i][0] == '-' && args->items[i][1] != '-' && strchr(args->items[i], 'c'))
            return sudo_in_script(arena, args->items[i + 1]);
    return NULL;
}

void foresee_failing_sudo(struct plan *plan)
{
    /* Root needs no setuid bit. And if the profile has sudo, it is the engine that forbids it. */
    if (plan->config.process.user.uid != 0 && !plan->saved.profile.sudo && !plan->saved.has_no_engine)
        plan->failing_sudo = sudo_in_arguments(plan->arena, &plan->config.process.args);
}
