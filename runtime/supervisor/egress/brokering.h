/* A connection to a credential's host. A worker of agentrt-broker carries it, and we keep the log. */
#pragma once

#include "runtime/supervisor/egress/egress.h"

/* Returns the socket on which the worker reports; closing that ends it. -1 on failure. */
must_check int brokering_start(struct destination destination, bool is_listed, int client, int server);
/* Logs what it has reported. False once it has ended. */
bool brokering_hear(struct egress *egress, struct destination destination, int reports);
void brokering_count(int server, uint64_t *sent, uint64_t *received);
