#pragma once

#include "libcontainer/launch/launch.h"
#include "runtime/isolation/microvm/job.h"

/*
 * Sets up the job's process on the caller's stdio, as the container's init or beside it. It then waits for
 * launch_proceed. Also after a failure, `launch` is the caller's to close.
 */
must_check int guest_launch(struct arena *arena, struct job *job, bool is_init, struct launch *launch,
                            struct error *err);
