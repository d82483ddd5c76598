#include "cmd/oci/verbs.h"

const struct verb *const oci_verbs[] = {
    &create_verb, &start_verb, &run_verb,      &exec_verb,  &state_verb,  &list_verb,
    &ps_verb,     &kill_verb,  &delete_verb,   &pause_verb, &resume_verb, &update_verb,
    &events_verb, &spec_verb,  &features_verb, NULL,
};
