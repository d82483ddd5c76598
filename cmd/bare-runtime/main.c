/* The OCI commands with no policy, for conformance suites. It is never installed. */
#include "cmd/oci/verbs.h"

int main(int argc, char **argv)
{
    static const struct verb *const verbs[] = {OCI_VERBS(resume_verb), NULL};
    static const struct program bare = {
        .name = "bare-runtime",
        .summary = "agentrt's container mechanism with no hardening, for tests only",
        .verbs = verbs,
        .is_bare = true,
    };
    return cli_main(&bare, argc, argv);
}
