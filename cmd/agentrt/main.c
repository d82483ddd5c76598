#include "cmd/agentrt/verbs.h"
#include "cmd/oci/verbs.h"

int main(int argc, char **argv)
{
    static const struct verb *const verbs[] = {
        &sandbox_verb,    &mcp_verb,     &doctor_verb,  &install_verb,
        &uninstall_verb,  &policy_verb,  &explain_verb, &audit_verb,
        &allow_verb,      &approve_verb, &metrics_verb, OCI_VERBS(searching_resume_verb),
        &checkpoint_verb, &restore_verb, NULL};
    static const struct program agentrt = {
        .name = "agentrt",
        .summary = "An OCI container runtime for AI agents, which hardens every container",
        .verbs = verbs,
    };
    return cli_main(&agentrt, argc, argv);
}
