/* The server name in a TLS ClientHello. Pure. */
#pragma once

#include "specs/host_name.h"

#define TLS_HANDSHAKE 22 /* the first byte of a connection */

enum hello_status {
    HELLO_INCOMPLETE,
    HELLO_MALFORMED,
    HELLO_READ,
};

/* `bytes` is all that the client has sent, in any number of records. `name` is empty if it gives none. */
enum hello_status tls_read_hello(const void *bytes, size_t length, struct host_name *name);
