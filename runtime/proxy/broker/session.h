/*
 * The broker is the part of the proxy that reads requests: to put credentials into them
 * (docs/explanation/broker.md), and to hold them to network.requests. A session is one connection to such
 * a host: as a rule TLS on both sides, and an HTTP exchange between them.
 */
#pragma once

#include "runtime/proxy/proxy.h"

enum session_status {
    SESSION_WAITS,        /* for one of the sockets */
    SESSION_YIELDS,       /* it has more to do, but it is the turn of others */
    SESSION_NEEDS_SERVER, /* the server has refused HTTP/1, or closed HTTP/2: dial again for HTTP/2 */
    SESSION_IS_OVER,
};

struct traffic {
    uint64_t sent, received;
};

/* The sockets stay the caller's. `is_listed` is whether `network` allows the host too. NULL on failure. */
struct session *session_start(struct proxy *proxy, struct destination destination, bool is_listed, int client,
                              int server);
/* Does what it can without waiting. Call it every second too, so that it notices a time-out. */
enum session_status session_advance(struct session *session);
/* After SESSION_NEEDS_SERVER, with the new socket. */
must_check bool session_take_server(struct session *session, struct proxy *proxy, int server);
/* After a reload, as the server's route was chosen by the old rules. SESSION_NEEDS_SERVER no longer comes. */
void session_forbid_redial(struct session *session);
/* Wipes and frees it. Returns the bytes that went to the server and came from it. */
struct traffic session_end(struct session *session);
