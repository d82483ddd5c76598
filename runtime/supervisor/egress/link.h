/*
 * The runtime's side of agentrt-egress: one process for each network namespace whose rules allow something.
 * It ends with the last container that was announced to it.
 */
#pragma once

#include "runtime/audit/writer.h"
#include "runtime/state/container.h"

#define EGRESS_PROGRAM "agentrt-egress"
#define EGRESS_VERSION 1
#define EGRESS_ID_BYTES 256
#define MAX_MEMBERS 128

/* What it is started with. Its argument is the workload's uid. */
enum egress_descriptor {
    EGRESS_CONTROL = 3, /* a listening socket, with a link to it in the state folder of each container */
    EGRESS_DIAL_FROM,   /* a network namespace, or none for the caller's */
    EGRESS_LISTENER,
    EGRESS_LISTENER6,
    EGRESS_QUERIES,
    EGRESS_QUERIES6,
    EGRESS_BROKER, /* for its jobs, if there are credentials */
    EGRESS_DESCRIPTORS,
};

/* An announcement is one message for each of these descriptors. The answer is a `struct message`. */
enum {
    PART_INIT,  /* a pidfd */
    PART_TERMS, /* whose network rules replace those in force */
    PART_RESOLV_CONF,
    PART_AUDIT, /* and on: the `fds` of a `struct audit` */
    EGRESS_PARTS = PART_AUDIT + AUDIT_DESCRIPTORS,
};

struct egress_part {
    uint32_t version;
    char id[EGRESS_ID_BYTES];
};

struct egress_request {
    const struct container *container;
    int namespace; /* the container's */
    int parts[EGRESS_PARTS];
    /* For starting one. */
    const char *program; /* NULL not to */
    int dial_from;
    uint32_t workload_uid;
    /* Both NULL, unless it is to have a broker. That is announced too, and its CA is appended. */
    const char *broker_program;
    struct text *certificate;
};

/*
 * Announces the container to the process of its namespace, which is started if there is none. Returns once
 * that is confined and has the rules. Callers for one namespace must take turns.
 */
must_check int egress_announce(const struct egress_request *request, struct error *err);
