#include "fuzz.h"
#include "runtime/network/gate.h"

/* No entry lets a workload reach a metadata address, or every name. */
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    auto_arena struct arena arena = {0};
    const char *text = arena_copy(&arena, bytes, length);
    struct network_rules rules;
    struct error err;
    ignore_result(allow_entry_parse_proxy(text, &(struct allow_entry){0}, &err));
    if (network_rules_read(&arena, &(struct profile){.network.allow = {&text, 1, 0}}, &rules, &err) < 0)
        return 0;
    struct address metadata = address_from_ipv4((uint8_t[]){169, 254, 169, 254});
    require(!network_decide(&rules, (struct destination){NULL, &metadata, HTTP_PORT}).is_allowed);
    require(!network_decide(&rules, (struct destination){.name = "a.com"}).is_allowed ||
            !network_decide(&rules, (struct destination){.name = "b.com"}).is_allowed);
    require(gate_table(&arena, &rules, (struct gate_options){0}).rules.count > 0);
    return 0;
}
