/* A process's pseudo-terminal, from the container's own devpts. */
#pragma once

#include "specs/oci_process.h"

struct terminal {
    int master, peer;
};

void terminal_close(struct terminal *terminal);
/* `root` is the container's root. The peer is given to `owner`. */
must_check int terminal_open(int root, const struct oci_console_size *size, uint32_t owner,
                             struct terminal *terminal, struct error *err);
/* Makes the peer the caller's stdio and controlling terminal. */
must_check int terminal_adopt(const struct terminal *terminal, struct error *err);
/* Gives the master to whoever listens on --console-socket. */
must_check int terminal_send(const char *socket_path, int master, struct error *err);
