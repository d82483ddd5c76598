/* The commands that are agentrt's own. One file for each. */
#pragma once

#include "cmd/cli/cli.h"

extern const struct verb audit_verb, explain_verb, metrics_verb, policy_verb, policy_reload_verb;
extern const struct verb allow_verb, approve_verb, searching_resume_verb;
extern const struct verb doctor_verb, install_verb, uninstall_verb;
extern const struct verb sandbox_verb, mcp_verb;
extern const struct verb checkpoint_verb, restore_verb;
