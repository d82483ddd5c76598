#include "runtime/plan/policy.h"

#include "fuzz.h"
#include "runtime/network/gate.h"

/* Every profile of a file that was accepted can be used. */
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    auto_arena struct arena arena = {0};
    struct text source = fuzz_text(&arena, bytes, length);
    struct policy policy = {0};
    struct error err;
    if (policy_parse(&arena, &source, &policy, &err) < 0)
        return 0;
    list_each (entry, policy.file.profiles) {
        struct profile profile;
        struct network_rules rules;
        require(policy_profile(&arena, &policy, entry->name, &profile, &err) == 0);
        require(network_rules_read(&arena, &profile, &rules, &err) == 0);
        require(gate_table(&arena, &rules, (struct gate_options){0}).rules.count);
    }
    return 0;
}
