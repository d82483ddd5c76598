/* The floor: the refusals that no profile, flag or annotation lifts. These functions change no config. */
#pragma once

#include "runtime/plan/facts.h"
#include "runtime/plan/plan.h"

bool floor_forbids_capability(int number);
void floor_judge_process(struct plan *plan, const struct oci_process *process);
/* Judges the whole config, including its process and its mounts. */
void floor_judge(struct plan *plan, const struct facts *facts, const struct oci_config *config);
void floor_judge_mounts(struct plan *plan, const struct facts *facts, const struct oci_config *config);
bool floor_allows_device(const struct facts *facts, struct device_number device);
bool floor_allows_socket(const struct profile *profile, const struct source_facts *source, const char *below);
