/* What a new group needs from the groups above it before it can be used. Private to this module. */
#pragma once

#include "specs/base/error.h"

/* v2: whether the directory has the controller now, and whether delegation_enable could bring it there. */
bool delegation_has(const char *folder, const char *controller);
bool delegation_is_possible(const char *folder, const char *controller);
/* v2: hands down every controller that can be. One that stays missing shows when its limit is set. */
void delegation_enable(const char *folder);

/* v1: a cpuset starts with no CPUs and no memory nodes, and takes no process until it has both. */
must_check int delegation_fill_cpuset(const char *folder, struct error *err);
