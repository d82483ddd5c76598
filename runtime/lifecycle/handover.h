/* What the caller of create, run or exec gives to the new process, and gets back from it. */
#pragma once

#include "libcontainer/launch/launch.h"

struct handover {
    const char *console_socket, *pidfd_socket, *pid_file;
    uint32_t preserve_fds;
    bool is_detached; /* the runtime will not stay to wait */
    bool has_written_pid;
};

/* Before planning: checks the flags against the process, and counts the descriptors to pass on. */
must_check int handover_prepare(const struct handover *handover, struct launch *launch, struct error *err);
/* Once the process is ready: sends its terminal and its pidfd, and writes the pid file. */
must_check int handover_finish(struct handover *handover, struct launch *launch, struct error *err);
/* After any failure: removes the pid file, if it is ours. */
void handover_undo(const struct handover *handover);
