#include "cmd/agentrt/sandbox_flags.h"
#include "cmd/agentrt/verbs.h"
#include "runtime/sandbox/mcp/server.h"
#include "runtime/sandbox/sandbox.h"

static int mcp(struct invocation *invocation, struct error *err)
{
    struct sandbox_request request = {0};
    bool is_fresh = false;
    const struct option_spec options[] = {
        {"fresh", 0, OPTION_FLAG, &is_fresh, NULL, "give every tool call a new sandbox"},
        {"timeout", 0, OPTION_CHOICE, &request.timeout, "TIME",
         "the longest that a tool call may take, such as 30s"},
        {"max-output", 0, OPTION_CHOICE, &request.max_output, "SIZE",
         "cut each output stream of a result here (default: 32KiB)"},
        {0},
    };
    if (sandbox_read_flags(invocation, options,
                           "agent exec json timeout max-output record replay replay-ignore", &request,
                           err) < 0)
        return -1;
    return mcp_serve(&invocation->runtime, &request, is_fresh, err);
}

const struct verb mcp_verb = {"mcp",
                              "",
                              "Give an agent sandboxed tools, as a Model Context Protocol server",
                              0,
                              0,
                              VERB_ENTERS_CONTAINER,
                              SANDBOX_FAILED,
                              .run = mcp};
