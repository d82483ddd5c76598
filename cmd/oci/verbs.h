/* runc's commands, with runc's flags, output and exit codes. */
#pragma once

#include "cmd/cli/cli.h"

extern const struct verb create_verb, start_verb, run_verb, exec_verb, state_verb, list_verb, ps_verb,
    kill_verb, delete_verb, pause_verb, resume_verb, update_verb, events_verb, spec_verb, features_verb;

/* For a program's list of verbs. agentrt has a `resume` of its own. */
#define OCI_VERBS(resume)                                                                                    \
    &create_verb, &start_verb, &run_verb, &exec_verb, &state_verb, &list_verb, &ps_verb, &kill_verb,         \
        &delete_verb, &pause_verb, &(resume), &update_verb, &events_verb, &spec_verb, &features_verb
