/* Puts a container's network namespace under its profile's rules. docs/network.md has the whole picture. */
#pragma once

#include "runtime/lifecycle/create.h"

/* Installs the gate, or in a pod checks that the one there is the same. The supervisor must be started. */
must_check int network_attach(struct creation *creation, struct error *err);
/* Gives a locked container's namespace the `network` and `credentials` that its profile now has. */
must_check int network_reload(const struct container *container, struct error *err);
