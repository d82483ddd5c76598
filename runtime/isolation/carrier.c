/* The surroundings of a tier's engine. */
#include <unistd.h>

#include "runtime/isolation/backend.h"
#include "runtime/isolation/host_programs.h"
#include "runtime/state/helper_path.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/path.h"
#include "specs/oci_example.h"

static const struct {
    const char *destination, *type, *options;
} own_mounts[] = {
    {"/proc", "proc", "nosuid noexec nodev"},
    {"/dev", "tmpfs", "nosuid mode=755 size=64k"},
    {"/tmp", "tmpfs", "nosuid nodev mode=1777 size=512m"},
};

void carriage_show(struct carriage *carriage, const char *path, const char *destination)
{
    *list_add(carriage->arena, &carriage->carrier->mounts) = (struct oci_mount){
        destination, "bind", path, .options = strings_split(carriage->arena, "rbind ro nosuid nodev", ' ')};
}

int carriage_run_helper(struct carriage *carriage, const char *name, struct error *err)
{
    const char *inside = path_from(carriage->arena, "/", name);
    strings_add(carriage->arena, &carriage->carrier->process.args, inside);
    if (carriage->root < 0)
        return 0;
    const char *program = helper_find(carriage->arena, name, err);
    if (program)
        carriage_show(carriage, program, inside);
    return program ? 0 : -1;
}

/* Nothing that the image chose, such as LD_PRELOAD, may steer the engine. */
static struct oci_config plan_carrier(const struct carriage *carriage)
{
    struct arena *arena = carriage->arena;
    struct oci_config carrier = {
        .root = {path_from(arena, carriage->container->path, CARRIER_FOLDER), .readonly = true},
        .process = *carriage->process,
        .linux = {.namespaces = carriage->config->linux.namespaces,
                  .uid_mappings = carriage->config->linux.uid_mappings,
                  .gid_mappings = carriage->config->linux.gid_mappings,
                  .mount_label = carriage->config->linux.mount_label,
                  .masked_paths = strings_split(arena, USUAL_MASKED_PATHS, ' '),
                  .readonly_paths = strings_split(arena, USUAL_READONLY_PATHS, ' ')}};
    carrier.process.args = carrier.process.env = (struct strings){0};
    carrier.process.cwd = "/";
    carrier.process.capabilities = arena_new(arena, struct oci_capabilities);
    oci_env_set(arena, &carrier.process, "HOME", "/tmp");
    array_each (mount, own_mounts)
        *list_add(arena, &carrier.mounts) =
            (struct oci_mount){mount->destination, mount->type, mount->type,
                               .options = strings_split(arena, mount->options, ' ')};
    return carrier;
}

static int furnish(struct carriage *carriage, struct error *err)
{
    struct arena *arena = carriage->arena;
    if (fchmod(carriage->root, 0755) < 0 || mkdirat(carriage->root, &WORKLOAD_ROOT[1], 0755) < 0)
        return error_errno(err, "fill %s", carriage->carrier->root.path);
    if (host_programs_show(arena, carriage->carrier, carriage->root, PROGRAM_FOLDERS, err) < 0)
        return -1;
    if (path_below(carriage->engine, "/usr"))
        return 0;
    /* As in a conda prefix, its libraries may be beside its folder. */
    const char *folder = path_parent(arena, carriage->engine),
               *libraries = path_from(arena, path_parent(arena, folder), "lib");
    carriage_show(carriage, carriage->engine, carriage->engine);
    if (text_is(path_last(folder), "bin") && !text_is_one_of(libraries, "/lib /var/lib") &&
        access(libraries, F_OK) == 0)
        carriage_show(carriage, libraries, libraries);
    return 0;
}

int backend_carry(const struct container *container, const struct saved_plan *saved,
                  const struct checkpoint *checkpoint, struct launch *launch, struct error *err)
{
    const struct backend *backend = backend_of(&saved->profile);
    if (!backend->carry_init)
        return 0;
    struct arena *arena = launch->arena;
    struct carriage carriage = {arena,
                                container,
                                saved,
                                launch->config,
                                launch->process,
                                saved->engine,
                                arena_new(arena, struct oci_config),
                                -1,
                                &launch->extras,
                                checkpoint,
                                launch->extras.wrapper,
                                launch->inherited_fds};
    launch->extras.carrier = carriage.carrier;
    launch->extras.wrapper = NULL; /* reaping is up to the tier */
    *carriage.carrier = plan_carrier(&carriage);
    if (checkpoint && !(backend->checkpoint && backend->restore))
        return error_set(err, "the tier %s has no checkpoints", backend->name);
    if (launch->init_pid && checkpoint)
        return backend->checkpoint(&carriage, err);
    if (launch->init_pid)
        return backend->carry_exec ? backend->carry_exec(&carriage, err)
                                   : error_set(err, "the tier %s has no exec", backend->name);
    auto_close int root = carriage.root = folder_ensure(carriage.carrier->root.path, 0755, err);
    if (root < 0 || furnish(&carriage, err) < 0 || backend->carry_init(&carriage, err) < 0)
        return -1;
    if (!checkpoint)
        return 0;
    carriage_show(&carriage, path_from(arena, checkpoint->image_path, ENGINE_STATE), "/" ENGINE_STATE);
    return backend->restore(&carriage, err);
}
