/*
 * The control protocol: everything that the runtime, supervisors, the timer and the proxy say to each other.
 * A message is one datagram on a Unix socket, with a type, descriptors by role, and a body.
 *
 * A supervisor can outlive an upgrade of the runtime. So types and roles are only ever appended, and any
 * other change takes a new CONTROL_VERSION.
 */
#pragma once

#include "specs/base/address.h"
#include "specs/base/error.h"
#include "specs/base/text.h"
#include "specs/host_name.h"

#define CONTROL_VERSION 1
#define CONTROL_SOCKET "control.socket" /* the supervisor's, in the state directory */
#define NETWORK_SOCKET_PREFIX                                                                                \
    "network-" /* of a link there to the socket of the one that serves the network */
#define CONTROL_BODY_BYTES 65536
#define CONTROL_PATIENCE 5000 /* milliseconds that we wait for a process which should be idle */

enum control_type {
    /* Answers. */
    CONTROL_DONE = 1,
    CONTROL_FAILED, /* body: the error's message, and perhaps a NUL and a byte with its kind */

    /* From the runtime to a supervisor. */
    CONTROL_LISTENER, /* CONTROL_FD is the seccomp listener of init or of an exec */
    CONTROL_START,    /* the time limit counts from now */
    CONTROL_REFUSAL,  /* body: the fields of a `refuse` event, as JSON */
    /* Write the denials so far to CONTROL_FD, as in audit/denials.h. To a proxy: report those that wait. */
    CONTROL_DENIALS,
    CONTROL_DENIALS_AT_END, /* the same, once the container has ended */
    CONTROL_FINISH, /* init has ended. The answer is to exit, or CONTROL_DONE if a pod still needs it */
    /*
     * Serve the network namespace by the rules in CONTROL_PLAN, or change nothing and fail. If the plan is
     * that of another container in the pod, CONTROL_FD leads to its supervisor. The supervisor passes this
     * message on to the proxy. Body: struct control_network. Answer: the broker's CA certificate, if there is
     * one.
     */
    CONTROL_NETWORK,
    /* Another supervisor serves the namespace, and sends CONTROL_REPORT on CONTROL_FD. With none, an old
     * proxy does. */
    CONTROL_FOLLOW,

    /* From the proxy to its supervisor. Body: struct control_request. */
    CONTROL_DIAL, /* answer: CONTROL_FD is a socket that is connecting there */
    /*
     * Answer: the real value and then its placeholders, separated by spaces. The worker of a sandbox sends
     * this type too, with a secret's file as CONTROL_FD: to its front, and for `--secret` to the supervisor,
     * with the variable's name as the body.
     */
    CONTROL_SECRET,
    CONTROL_REPORT,

    /* From a supervisor to its timer. Body: when to kill the container, by clock_milliseconds. */
    CONTROL_DEADLINE,

    /* From the runtime to a supervisor. Body: a JSON object whose one member is an event, with its fields. */
    CONTROL_DENIAL,

    /* From the runtime to a session's supervisor. */
    CONTROL_USERS, /* kill the container once the FIFO in CONTROL_FD has no writer */
    CONTROL_HOLD, /* keep CONTROL_FD open until the container ends. Body: an enum control_held, in one byte */

    /* From the proxy. Body: struct control_request. Answer: a struct control_question, decided or not. */
    CONTROL_ASK,
    /* From the runtime. Answer: a struct control_question for each that waits. */
    CONTROL_QUESTIONS,
    /* These two go from the runtime to the supervisor that serves the network, and on to its proxy. */
    CONTROL_ANSWER,  /* body: a struct control_question with its verdict */
    CONTROL_PUBLISH, /* CONTROL_FD listens on the host. Body: the port inside, as a uint32_t */

    /* From the runtime. Body: the fields of an `exec` event, as JSON. Fails unless it was counted as a
     * repeat. */
    CONTROL_REPEAT,
    /* Among supervisors: a CONTROL_REPORT that another container of the pod logs. */
    CONTROL_REPORT_COPY,
    /* From the child of `metrics --listen`. Answer: CONTROL_FD is a file with the text. */
    CONTROL_METRICS,

    /* Among the processes of `mcp`: see runtime/sandbox/mcp/wire.h. */
    CONTROL_WORKER,
    CONTROL_SPARE,
    CONTROL_STREAMS,
    CONTROL_OUTCOME,
    CONTROL_SNAPSHOT,

    /* From the runtime. Fails if the supervisor is older than network.requests, maxSent, sendRate and `sign`.
     */
    CONTROL_CAN_LIMIT,

    /* From the runtime. CONTROL_FD is a part of `watch`. Body: an enum watch_part, in one byte. */
    CONTROL_WATCH,
    /* From the runtime. Body: an enum mark_group, in one byte. Answer: CONTROL_FD is that fanotify group. */
    CONTROL_WATCH_MARKS,
};

enum control_held {
    HELD_USER,   /* a writer of that FIFO, for `sandbox --keep` */
    HELD_REVIEW, /* the locked folder of its review */
    HELD_KINDS,
};

enum control_role {
    CONTROL_FD, /* the descriptor of a message that has one main one */
    /* Of CONTROL_NETWORK: files. */
    CONTROL_PLAN,
    CONTROL_RESOLV_CONF,
    CONTROL_CA_FILE,
    CONTROL_HOST_ROOTS,
    /* Of CONTROL_NETWORK: sockets in the namespace, unless the supervisor has them already. */
    CONTROL_PACKET_LOG,
    CONTROL_QUERIES,
    CONTROL_QUERIES6,
    CONTROL_CONNECTIONS,
    CONTROL_CONNECTIONS6,
    /* Of CONTROL_DEADLINE: the members of a struct kill_switch. CONTROL_FD is init's pidfd. */
    CONTROL_CGROUP_KILL,
    CONTROL_CGROUP_MEMBERS,
    CONTROL_CGROUP_FREEZER,
    /* Of CONTROL_NETWORK: copies from before the workload, or an engine's hook, could change the file. */
    CONTROL_FIRST_HOSTS,
    CONTROL_FIRST_RESOLV_CONF,
    /* Of the first CONTROL_PUBLISH of each address family: the members of a struct socket_source. */
    CONTROL_SOURCE_LISTENER,
    CONTROL_SOURCE_CALLER,
    /* Of CONTROL_STREAMS. */
    CONTROL_STDIN,
    CONTROL_STDOUT,
    CONTROL_STDERR,
    /* Of the first CONTROL_NETWORK: the file to record in, or to replay. */
    CONTROL_RECORDING,
    CONTROL_ROLES,
};

struct control_network {
    /* Filled in by the supervisor, so that a restarted proxy derives the CA that the workload trusts. */
    struct ca_seed {
        uint8_t key[32];
        uint64_t tag;
    } ca_seed;
    struct address host_addresses[];
};

enum control_subject {
    DIAL_DESTINATION,
    DIAL_UPSTREAM_PROXY,
    DIAL_RESOLVER_BY_UDP,
    DIAL_RESOLVER_BY_TCP,
    REPORT_DENIED,      /* `detail` is the reason, if the rule does not say enough */
    REPORT_CONNECTION,  /* it has ended; `detail` is the failure, if it was never made */
    REPORT_CREDENTIAL,  /* `detail` is its variable, as in a CONTROL_SECRET */
    REPORT_LOST_HELPER, /* among supervisors only: `name` is the program, and `sent` its exit status */
    REPORT_ASKED,       /* among supervisors only, as is the next */
    REPORT_APPROVED,    /* `rule` is the answer, and `detail` who gave it */
    DIAL_INSIDE,        /* for a connection to a published port */
    REPORT_REQUEST, /* `detail` is its method, a space and its path; `rule` is empty unless it was refused */
    REPORT_SENT_LIMIT, /* a connection had more to send than network.maxSent, which is `sent` */
};

enum verdict {
    VERDICT_PENDING,
    VERDICT_ONCE,
    VERDICT_ALWAYS,
    VERDICT_NO,
    VERDICT_TOO_LATE,
    VERDICT_TOO_MANY,
};

static inline bool verdict_is_yes(uint32_t verdict)
{
    return verdict == VERDICT_ONCE || verdict == VERDICT_ALWAYS;
}

/* Whether the workload may connect to an unlisted name. */
struct control_question {
    uint64_t number;
    uint64_t until;   /* by clock_milliseconds: for how long it waits, or then its verdict counts */
    uint32_t verdict; /* enum verdict */
    uint16_t port;
    struct host_name name;
    char by[60]; /* who has answered */
};

/* The proxy reads the workload's bytes, so the supervisor trusts none of this. */
struct control_request {
    uint32_t subject; /* enum control_subject */
    uint16_t port, has_address;
    struct address address;
    struct host_name name; /* empty if there is none */
    char rule[HOST_NAME_BYTES + 32], detail[256];
    uint64_t sent, received;
};

struct control_message {
    enum control_type type;
    int fds[CONTROL_ROLES]; /* to send, those above 0; once received, -1 for those that did not come */
    const void *body;       /* once received, followed by a NUL */
    size_t length;
    bool wants_answer;
};

#define auto_message __attribute__((cleanup(control_close)))

/* These two fail with errno, which is ECONNRESET if the other side has gone. */
must_check int control_send(int socket, const struct control_message *message);
/* Waits for so many milliseconds, or with -1 for ever, and then fails with EAGAIN. */
must_check int control_receive(struct arena *arena, int socket, int patience,
                               struct control_message *message);
/* Closes the descriptors of a message that was received. */
void control_close(struct control_message *message);

/* Receives an answer. CONTROL_FAILED becomes an error whose code is 0. `peer` names the other side in errors.
 */
must_check int control_await(struct arena *arena, int socket, int patience, const char *peer,
                             struct control_message *answer, struct error *err);
/* Sends a message, and awaits its answer. */
must_check int control_call(struct arena *arena, int socket, int patience, const char *peer,
                            struct control_message message, struct control_message *answer,
                            struct error *err);
/* If the request wants an answer, sends `answer`, or with a negative `result` the error. Fails with errno. */
must_check int control_answer(int socket, const struct control_message *request, int result,
                              struct control_message answer, const struct error *err);

/* Two connected sockets. */
must_check int control_pair(int *ours, int *theirs, struct error *err);
/* Creates CONTROL_SOCKET in a directory, in place of any earlier one. */
must_check int control_listen(int directory, struct error *err);
