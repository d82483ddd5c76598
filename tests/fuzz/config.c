#include "fuzz.h"
#include "libcontainer/cgroup/limits.h"
#include "runtime/plan/harden.h"

static void judge(struct arena *arena, struct oci_config *config, const char *profile)
{
    struct facts facts = {
        .passwd = "", .group = "", .can_limit_memory = true, .can_limit_cpu = true, .can_limit_pids = true};
    facts.root = (struct source_facts){config->root.path, .names = strings_split(arena, "/srv/root", ' ')};
    list_each (mount, config->mounts) {
        struct strings paths = mount_host_paths(arena, mount);
        list_each (path, paths)
            *list_add(arena, &facts.sources) = (struct source_facts){*path, .names = {path, 1, 0}};
    }
    facts.operator_choice = profile;
    facts.state_directory = "/state/id";
    facts.init_program = "/usr/libexec/agentrt/agentrt-init";
    facts_choose_profile(arena, &facts, &config->annotations);
    const struct plan *plan = plan_make(arena, &facts, *config);
    require(plan->refusals.count || plan->config.process.no_new_privileges);
}

/* A config, and the documents of exec and update. */
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    auto_arena struct arena arena = {0};
    struct text source = fuzz_text(&arena, bytes, length);
    struct oci_config config = {0};
    struct oci_process process = {0};
    struct oci_resources resources = {0};
    struct limits limits;
    struct error err;
    if (fuzz_parse(&oci_process_shape, &source, &process))
        ignore_result(oci_process_validate(&process, &err));
    if (fuzz_parse(&oci_resources_shape, &source, &resources))
        ignore_result(limits_plan(&arena, &resources, length & 1, &limits, &err));
    if (fuzz_parse(&oci_config_shape, &source, &config) &&
        oci_config_validate(&arena, "/bundle", &config, &err) == 0)
        judge(&arena, &config, length & 1 ? "default" : "dev");
    return 0;
}
