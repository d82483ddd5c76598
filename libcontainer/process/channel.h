/* Messages between the runtime and a process that it is setting up: typed, and of one fixed size. */
#pragma once

#include "specs/base/error.h"

enum message_type {
    MESSAGE_NONE, /* the other side has gone */
    /* From the runtime. */
    MESSAGE_PROCEED, /* value: the process's pid on the host */
    MESSAGE_UNUSED,  /* keeps the numbers below as they are in an init that an earlier release created */
    /* From the process. */
    MESSAGE_PID,      /* value: the pid of the process that a stage made */
    MESSAGE_MOUNTED,  /* hooks can run */
    MESSAGE_TERMINAL, /* with the master's descriptor */
    MESSAGE_LISTENER, /* value: enum seccomp_listener; with its descriptor */
    MESSAGE_READY,    /* confined, with only execve left to do */
    MESSAGE_LOG,      /* value: enum log_level */
    MESSAGE_FAILED,
};

struct message {
    enum message_type type;
    int value;
    struct error text;
};

/* These fail with errno. Without a descriptor they use only write and read, which every filter allows. */
must_check int channel_send(int channel, const struct message *message, int fd);
/* `fd` is NULL where no descriptor is expected. */
must_check int channel_receive(int channel, struct message *message, int *fd);
