/* The child's side of a launch. */
#pragma once

#include "libcontainer/launch/launch.h"
#include "specs/base/step.h"

STEP_TYPE(child_step, launch);

/* The namespaces that come with the clone of the final process. */
int child_clone_flags(const struct launch *launch);
_Noreturn void child_main(struct launch *launch, bool is_stage);

/* Each returns only on failure. */
must_check int child_become_init(struct launch *launch, struct error *err);
must_check int child_become_exec(struct launch *launch, struct error *err);
must_check int child_confine_and_execute(struct launch *launch, struct error *err);
/* For a restorer: reports the init, and waits in its place until `start`. */
must_check int child_stand_in(struct launch *launch, pid_t init, struct error *err);
/* What a stage does before it clones the final process. */
must_check int child_stage_init(struct launch *launch, struct error *err);
must_check int child_stage_exec(struct launch *launch, struct error *err);

/* Steps that init and exec both take, each at its own point. */
must_check int child_await_runtime(struct launch *launch, struct error *err);
must_check int child_tell_runtime(struct launch *launch, enum message_type type, int value, int fd,
                                  struct error *err);
must_check int child_shed_inherited(struct launch *launch, struct error *err);
must_check int child_enter_cgroup(struct launch *launch, struct error *err);
must_check int child_hide(struct launch *launch, struct error *err);
must_check int child_take_namespace_ids(struct launch *launch, struct error *err);
must_check int child_new_session(struct launch *launch, struct error *err);
must_check int child_new_keyring(struct launch *launch, struct error *err);
must_check int child_open_terminal(struct launch *launch, struct error *err);
