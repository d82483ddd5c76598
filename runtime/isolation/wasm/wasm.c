#include "runtime/isolation/wasm/wasm.h"

#include <errno.h>
#include <unistd.h>

#include "runtime/state/helper_path.h"
#include "specs/base/path.h"

#define NO_CWD "WASI has no working directory, and %s would be ignored; set it to / and use absolute paths"

static bool starts_at_root(struct arena *arena, const struct oci_process *process)
{
    return text_is(path_clean(arena, process->cwd), "/");
}

static void judge(struct plan *plan, const struct oci_config *config)
{
    const struct profile *profile = &plan->saved.profile;
    if (profile->network.allow.count || profile->credentials.count ||
        profile->network.mode != NETWORK_MODE_ALLOWLIST)
        plan_refuse(plan, "profile", "network",
                    "the tier wasm has no network; use the mode allowlist, with no entries or credentials");
    /* wasmer keeps what is made directly in / to itself, so it would be lost. */
    if (!config->root.readonly)
        plan_refuse(plan, "profile", "root.readonly",
                    "the tier wasm cannot write to the root; set the profile's root to read-only");
    if (!starts_at_root(plan->arena, &config->process))
        plan_refuse(plan, "profile", "process.cwd", NO_CWD, config->process.cwd);
    if (config->linux.devices.count)
        plan_refuse(plan, "profile", "linux.devices", "the tier wasm cannot pass in %s; remove the device",
                    config->linux.devices.items[0].path);
    if (profile->mounts.allow_sockets.count)
        plan_refuse(plan, "profile", "mounts",
                    "the tier wasm has no sockets; remove mounts.allowSockets from the profile");
    /* Through self/mem, the module could write to its engine. */
    list_each (mount, config->mounts)
        if (text_is(mount->type, "proc") && !text_is(path_clean(plan->arena, mount->destination), "/proc"))
            plan_refuse(plan, "profile", "mounts",
                        "the tier wasm cannot hide the proc mount at %s from the module; remove it",
                        mount->destination);
}

/* wasmer would ask at the terminal whether a module may use the network, and anyone there could agree. */
static void forbid_sockets(struct carriage *carriage)
{
    struct arena *arena = carriage->arena;
    struct seccomp_baseline *baseline = arena_new(arena, struct seccomp_baseline);
    *baseline = *carriage->confining->baseline;
    *list_add(arena, &baseline->exceptions.syscalls) =
        (struct oci_seccomp_rule){.names = strings_split(arena, "socket", ' '),
                                  .action = "SCMP_ACT_ERRNO",
                                  .errno_ret = {true, EAFNOSUPPORT}};
    carriage->confining->baseline = baseline;
}

static int carry_module(struct carriage *carriage, bool is_init, struct error *err)
{
    struct arena *arena = carriage->arena;
    struct oci_process *launcher = &carriage->carrier->process;
    if (carriage->inherited_fds > STDERR_FILENO + 1)
        return error_set(err, "the tier wasm passes in only stdio; leave out --preserve-fds and LISTEN_FDS");
    if (carriage_run_helper(carriage, "agentrt-wasm", err) < 0)
        return -1;
    if (is_init)
        strings_add(arena, &launcher->args, "agentrt-wasm");
    strings_add(arena, &launcher->args, carriage->engine);
    list_each (argument, carriage->process->args)
        strings_add(arena, &launcher->args, *argument);
    /* Not as arguments, which every user of the host can read. */
    list_each (entry, carriage->process->env)
        strings_add(arena, &launcher->env, arena_format(arena, MODULE_VARIABLE "%s", *entry));
    carriage->carrier->linux.seccomp = carriage->config->linux.seccomp;
    forbid_sockets(carriage);
    return 0;
}

static int carry_init(struct carriage *carriage, struct error *err)
{
    const char *preload = helper_find(carriage->arena, path_last(ENGINE_PRELOAD), err);
    if (!preload)
        return -1;
    carriage_show(carriage, preload, ENGINE_PRELOAD);
    /* As pid 1, the engine would ignore every signal that it has no handler for. */
    return carriage_run_helper(carriage, "agentrt-init", err) < 0 ? -1 : carry_module(carriage, true, err);
}

static int carry_exec(struct carriage *carriage, struct error *err)
{
    if (!starts_at_root(carriage->arena, carriage->process))
        return error_set(err, "process.cwd: " NO_CWD, carriage->process->cwd);
    return carry_module(carriage, false, err);
}

const struct backend wasm_backend = {
    .name = "wasm",
    .engines = "wasmer",
    .remedy = "install wasmer 7",
    .judge = judge,
    .carry_init = carry_init,
    .carry_exec = carry_exec,
};
