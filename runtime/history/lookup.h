/* Finding a container: by the start of its id or its name in Docker, in any state root, running or deleted.
 */
#pragma once

#include "runtime/audit/reader.h"
#include "runtime/state/container.h"

/* The log that a container was given, or else the policy's. `mistake` is set if the policy has one. */
const char *lookup_log_path(const struct runtime *runtime, const char *id, const char **mistake);
/*
 * The id of the container that Docker calls `word`, or else `word` itself. As in Docker, a whole id comes
 * before a name, and a name before the start of an id: "db" can be either of the last two.
 */
const char *lookup_id_for_name(const struct runtime *runtime, const char *word);
/*
 * A running container's denials come from its supervisor, and any other's from the log. Unless it is deleted,
 * `container` is opened for reading.
 */
must_check int lookup_container(const struct runtime *runtime, const char *prefix,
                                struct container *container, struct history *history, struct error *err);
/* What `explain --json ID` prints. */
must_check int lookup_explanation(const struct runtime *runtime, const char *prefix,
                                  struct json **explanation, struct error *err);
