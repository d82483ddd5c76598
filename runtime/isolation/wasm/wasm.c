#include "runtime/isolation/wasm/wasm.h"

#include <errno.h>

#include "runtime/plan/baseline.h"
#include "specs/base/path.h"

static void judge(struct plan *plan, const struct oci_config *config)
{
    if (!profile_network_is_closed(&plan->saved.profile))
        tier_refuse(plan, "network",
                    "has no network; use the mode allowlist, with no entries or credentials, and no \"ask\"");
    /* wasmer keeps a file that is made directly in / to itself, so it would be lost. */
    if (!config->root.readonly)
        tier_refuse(plan, "root.readonly", "cannot write to the root; set the profile's root to read-only");
    if (config->linux.devices.count)
        tier_refuse(plan, "linux.devices", "cannot pass in %s; remove the device",
                    config->linux.devices.items[0].path);
    /* Through self/mem in a proc mount, the module could write to wasmer's memory. */
    list_each (mount, config->mounts)
        if (text_is(mount->type, "proc") && !text_is(path_clean(plan->arena, mount->destination), "/proc"))
            tier_refuse(plan, "mounts", "cannot hide the proc mount at %s from the module; remove it",
                        mount->destination);
}

/* wasmer would ask at the terminal whether a module may use the network, and anyone there could agree. */
static void forbid_sockets(struct plan *plan)
{
    struct seccomp_baseline *baseline = baseline_for(plan->arena, &plan->saved);
    baseline->wants_listener = true;
    *list_add(plan->arena, &baseline->exceptions.syscalls) =
        (struct oci_seccomp_rule){.names = strings_split(plan->arena, "socket", ' '),
                                  .action = "SCMP_ACT_ERRNO",
                                  .errno_ret = {true, EAFNOSUPPORT}};
    plan->launch.baseline = baseline;
}

static void plan_module(struct plan *plan, const struct facts *facts)
{
    (void)facts;
    struct arena *arena = plan->arena;
    const struct oci_process *module = &plan->config.process;
    struct oci_config *outer = plan->launch.outer;
    if (!text_is(path_clean(arena, module->cwd), "/"))
        plan_refuse(
            plan, RULE_PROFILE, "process.cwd",
            "WASI has no working directory, and %s would be ignored; set it to / and use absolute paths",
            module->cwd);

    tier_add_arguments(plan, (const char *[]){"/agentrt-wasm", plan->saved.tier_program, NULL});
    list_append(arena, &outer->process.args, module->args);
    /* The module's variables are not passed as arguments, which every user of the host can read. */
    list_each (entry, module->env)
        strings_add_format(arena, &outer->process.env, MODULE_VARIABLE "%s", *entry);
    outer->linux.seccomp = plan->config.linux.seccomp;
    forbid_sockets(plan);
}

static void plan_container(struct plan *plan, const struct facts *facts)
{
    judge(plan, &plan->config);
    /*
     * As pid 1, wasmer would ignore every signal that it has no handler for, so agentrt-init starts it. That
     * takes the path of a program, and then that program's whole argument list.
     */
    tier_add_arguments(plan, (const char *[]){"/agentrt-init", "/agentrt-wasm", NULL});
    plan_module(plan, facts);
}

const struct tier wasm_tier = {
    .name = "wasm",
    .program = "wasmer",
    .remedy = "install wasmer 7",
    .helpers = "agentrt-init agentrt-wasm " PRELOAD,
    .plan_container = plan_container,
    .plan_exec = plan_module,
};
