/* The steps of the lifecycle that feed the audit log and the supervisor. */
#pragma once

#include "runtime/lifecycle/create.h"

/* As plan_check, and logs each refusal. `verb` is "create", "exec", "update" or "checkpoint". */
must_check int supervision_check(const struct container *container, const char *verb, const struct plan *plan,
                                 struct error *err);
/* Fails only where policy requires the log. */
must_check int supervision_record(const struct container *container, const struct saved_plan *saved,
                                  const char *event, const struct json *fields, struct error *err);
must_check int supervision_record_create(struct creation *creation, struct error *err);
/* `resources` are those now in force. */
must_check int supervision_record_update(const struct container *container, const struct saved_plan *saved,
                                         const struct oci_resources *resources, struct error *err);

must_check int supervision_start_timer(struct creation *creation, struct error *err);
must_check int supervision_supervise(struct creation *creation, struct error *err);
must_check int supervision_attach_network(struct creation *creation, struct error *err);
must_check int supervision_watch(struct creation *creation, struct error *err);
must_check int supervision_watch_activity(struct creation *creation, struct error *err);
must_check int supervision_before_start(const struct container *container, struct error *err);
must_check int supervision_watch_exec(const struct container *container, const struct launch *launch,
                                      struct error *err);
/* Frees what the kernel keeps for `watch`, once the container's cgroup is removed. */
void supervision_end_activity(const struct container *container);
void supervision_after_end(const struct container *container);
/* After the container's last event: ends its hash chain, and keeps the count of what the log has not taken.
 */
void supervision_finish_log(const struct container *container);

/* Logs a denial that the runtime has noticed. The supervisor, if there is one, does that and remembers it. */
void supervision_record_denial(const struct container *container, const struct saved_plan *saved,
                               const char *event, struct json *fields);
/* The same for the plan's `failing_sudo`, if it has one. */
void supervision_record_sudo(const struct container *container, const struct plan *plan);
