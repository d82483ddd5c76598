/* The part of the survey that looks into folders. It follows no link, and its effort is bounded. */
#pragma once

#include "runtime/plan/facts.h"

void survey_bound_folder(const struct survey *survey, int folder, struct source_facts *facts);
/* `root` is -1 if it could not be opened. */
void survey_image(const struct survey *survey, int root, struct facts *facts);

/* Whether the host would run a file at this path in a workspace, or take orders from it, were there one. */
bool survey_is_sensitive(const char *path, bool is_folder, const struct strings *protect);
