/* What is done about a workspace once its container has ended. docs/reference/workspaces.md is the manual. */
#pragma once

#include "runtime/state/workspaces.h"

struct aftermath {
    const struct container *container;
    const struct profile_mounts *mounts;
    const struct workspace *workspace;
    struct timespec began;
    struct json *findings; /* an array, which gets the fields of each `file.protected` event */

    /* Its own. */
    int top;
    uint64_t deadline; /* for reading new configs */
};

/* Holds changes, carries Git's settings over, and looks for new files. Each failure is a finding. */
void aftermath_settle(struct aftermath *aftermath);

/* Its parts. `detail` may be NULL. */
void aftermath_report(const struct aftermath *aftermath, const char *rule, const char *path,
                      const char *detail);
void aftermath_search(struct aftermath *aftermath);
