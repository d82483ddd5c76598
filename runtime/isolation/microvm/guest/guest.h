/* agentrt-guest, the init of a microVM. It builds the container once more, with libcontainer. */
#pragma once

#include "specs/base/error.h"

#define SHARED_TREE "/share"

/* Returns only after a failure, which it has printed to the console. */
int guest_main(void);

/* Makes the machine usable, and returns the serial port. */
must_check int guest_boot(struct error *err);
must_check int guest_network_up(struct error *err);
/* Starts a process that passes DNS queries for 127.0.0.1 on to the host's side. */
must_check int guest_forward_dns(struct error *err);
/* Starts a process that keeps the kernel from remembering more files than the host can hold open. */
must_check int guest_trim_cache(struct error *err);
/* The guest's end of a session, in a process of its own. */
void guest_session(int socket, bool is_init);
