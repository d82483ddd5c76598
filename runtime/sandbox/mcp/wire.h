/*
 * What the processes of `mcp` say to each other, in the control protocol. The front reads the client's
 * messages and the workload's output, so the others trust nothing that it sends.
 *
 *     front to monitor    CONTROL_WORKER     prepare a call; CONTROL_FD is the new worker's end of its line
 *                         CONTROL_SPARE      the same for a call to come, which starts no stopped session
 *                         CONTROL_SNAPSHOT   struct snapshot_order; the answer is a sentence for the model
 *     worker to monitor   CONTROL_HOLD       CONTROL_FD keeps the session's container running between calls;
 *                                            body: its disk limit, as a uint64_t
 *     worker to front     CONTROL_DONE       it is ready, or
 *                         CONTROL_FAILED     it is not, and has run nothing
 *     front to worker     CONTROL_START      struct call_order
 *     worker to front     CONTROL_STREAMS    the stdio of the process that waits in the sandbox. With
 *                                            --redact, the secrets' files wait on the socket CONTROL_FD
 *     front to worker     CONTROL_DENIALS    send an outcome now
 *                         CONTROL_FINISH     kill the call. So does hanging up
 *     worker to front     CONTROL_OUTCOME    CONTROL_FD holds it as JSON, with `exitCode` once it has ended
 */
#pragma once

#include "runtime/control/message.h"

#define MAX_LABEL_BYTES 40

struct call_order {
    uint64_t timeout; /* milliseconds, or 0 for none. The operator's limit holds whatever this is */
    /* For the audit log. */
    char tool[16], subject[4096];
};

enum snapshot_action {
    SNAPSHOT_TAKE,
    SNAPSHOT_ROLL_BACK,
    SNAPSHOT_REMOVE,
};

struct snapshot_order {
    uint32_t action;
    char label[MAX_LABEL_BYTES + 1];
};
