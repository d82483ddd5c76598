/*
 * How agentrt-broker is started, and what passes between it, the runtime and agentrt-egress. It is started
 * with agentrt-egress and ends with it. What it may lend, and to which hosts, it hears from the runtime
 * alone.
 */
#pragma once

#include "runtime/state/container.h"
#include "specs/base/text.h"
#include "specs/host_name.h"

#define BROKER_PROGRAM "agentrt-broker"
#define BROKER_VERSION 1
#define MAX_BROKERED 128
#define MAX_CERTIFICATE_BYTES 65536

/* What it is started with. Its argument is the workload's uid. */
enum broker_descriptor {
    BROKER_CONTROL = 3, /* a listening socket, with a link to it in the state folder of each container */
    BROKER_JOBS,        /* from agentrt-egress */
    BROKER_DESCRIPTORS,
};

/* It comes with a socket for reports, on which the workload's socket and then the server's are waiting. */
struct broker_job {
    struct host_name name;
    uint16_t port;
    bool is_listed; /* `network` allows it, whatever the credentials */
};

/* A denial if it has a rule, else the use of the credential that `text` names. */
struct broker_report {
    char rule[32], text[256];
};

/* Returns a connection to it. `name` is for its socket, and `jobs` is for agentrt-egress. */
must_check int broker_start(const struct container *container, const char *program, const char *name,
                            uint32_t workload_uid, int *jobs, struct error *err);
/*
 * Sends BROKER_VERSION with init's pidfd, and again with the terms, whose credentials replace those in
 * force. The answer is a `struct message`, and then the CA as PEM.
 */
must_check int broker_announce(int control, int init, int saved, struct text *certificate, struct error *err);
