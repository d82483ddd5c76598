/* Devices that reach a container by other ways than its config: CDI specs, and hooks. */
#include "runtime/plan/harden.h"
#include "specs/base/path.h"

static void explain_cdi(struct plan *plan, const struct facts *facts)
{
    list_each (problem, facts->cdi.problems)
        plan_note(plan, "A CDI spec was skipped: %s.", text_printable(plan->arena, *problem));
    list_each (name, plan->saved.profile.devices.cdi)
        if (!strings_contain(&facts->cdi.found, *name))
            plan_note(plan, "No spec in /etc/cdi or /var/run/cdi has the device %s.", *name);
}

/* NVIDIA's hook from before CDI. It does nothing unless a variable, which the image may set, asks for GPUs.
 */
static bool asks_hook_for_gpus(const struct oci_config *config)
{
    const char *gpus = oci_env_get(&config->process, "NVIDIA_VISIBLE_DEVICES");
    if (text_is_empty(gpus) || text_is(gpus, "void"))
        return false;
    const struct oci_hook_list *stages[] = {&config->hooks.prestart, &config->hooks.create_runtime};
    array_each (stage, stages)
        list_each (hook, **stage)
            if (text_is_one_of(path_last(hook->path),
                               "nvidia-container-runtime-hook nvidia-container-toolkit"))
                return true;
    return false;
}

static bool has_rule(const struct oci_device_rules *rules, const struct oci_device_rule *wanted)
{
    list_each (rule, *rules)
        if (rule->allow && text_is(rule->type, wanted->type) && text_is(rule->access, wanted->access) &&
            rule->major.value == wanted->major.value && rule->minor.value == wanted->minor.value)
            return true;
    return false;
}

/* The config has no rule for what that hook passes in, so the profile's devices take the place of one. */
static void admit_gpus_of_hook(struct plan *plan, const struct facts *facts, struct oci_device_rules *rules)
{
    if (facts->allowed_devices.count == 0)
        plan_refuse(
            plan, RULE_DEVICE, "hooks",
            "hooks has NVIDIA's, which would pass in the GPUs of NVIDIA_VISIBLE_DEVICES; name them in the "
            "profile's devices.cdi or devices.allow");
    list_each (device, facts->allowed_devices) {
        struct oci_device_rule rule = {.allow = true, .type = device->is_block ? "b" : "c", .access = "rw"};
        rule.major.is_set = rule.minor.is_set = true;
        rule.major.value = device->major;
        rule.minor.value = device->minor;
        if (has_rule(rules, &rule))
            continue;
        *list_add(plan->arena, rules) = rule;
        plan_change(
            plan, RULE_DEVICE, "linux.resources.devices", NULL,
            json_string(plan->arena, arena_format(plan->arena, "%s %lld:%lld", rule.type,
                                                  (long long)device->major, (long long)device->minor)));
    }
}

void harden_devices(struct plan *plan, const struct facts *facts, struct oci_config *config)
{
    const struct oci_hooks *hooks = &config->hooks;
    explain_cdi(plan, facts);
    if (asks_hook_for_gpus(config))
        admit_gpus_of_hook(plan, facts, &config->linux.resources.devices);
    plan->repeats_device_rules =
        hooks->prestart.count || hooks->create_runtime.count || hooks->create_container.count;
}
