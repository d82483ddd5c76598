/* The part of `sandbox` that manages sessions and snapshots. */
#pragma once

#include "cmd/cli/cli.h"

/* For the commands that take a session, whose name few people remember when --agent has made it up. */
#define AGENT_OPTION(agent)                                                                                  \
    {                                                                                                        \
        "agent", 0, OPTION_CHOICE, agent, "AGENT",                                                           \
            "take this agent's session for the project that you are in"                                      \
    }

extern const struct verb sandbox_list_verb, sandbox_prune_verb, sandbox_stop_verb, sandbox_remove_verb,
    sandbox_snapshot_verb, sandbox_rollback_verb;
