/* Checkpoint and restore, for any tier (docs/checkpoint.md). A restore is a create with `restore` set. */
#pragma once

#include "runtime/lifecycle/guard.h"

/* For a locked container. Unless it is to be left running, it is deleted afterwards. */
must_check int checkpoint_take(struct container *container, struct checkpoint *checkpoint, struct error *err);

/* The guard's part in every create, once the config is judged. Refusals go into the verdict. */
must_check int checkpoint_admit(struct creation *creation, struct error *err);
must_check int checkpoint_prepare(struct creation *creation, struct error *err);
