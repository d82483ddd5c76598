/*
 * Docker does not tell a runtime what a container is called, so we look the name up in Docker's own records.
 * They are only read, and only for a name that a person typed: no decision of policy rests on them.
 */
#pragma once

#include "specs/base/arena.h"

/* The id of the one container of root's Docker that has this name, running or not, or else NULL. */
const char *docker_names_find_id(struct arena *arena, const char *name);
