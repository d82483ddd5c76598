/* A command's stdout and stderr through pipes of ours: masked, bounded, and then kept or passed on. */
#pragma once

#include "runtime/sandbox/redact.h"
#include "specs/base/error.h"

struct captured_stream {
    int pipe;
    struct redactor *redactor; /* or NULL */
    uint64_t length;
    struct text kept;
};

struct capture {
    /* Given. */
    uint64_t limit; /* of each stream; 0 for none */
    bool keeps;

    struct captured_stream streams[2];
    int inlets[2]; /* for the command */
    bool is_truncated;
    int write_error; /* the errno with which output was lost that a reader still wanted */
};

must_check int capture_open(struct arena *arena, struct capture *capture, struct error *err);
/* False once there is nothing more to read for now. */
bool capture_read(struct capture *capture, struct captured_stream *stream);
/* Once every writer has ended: reads the rest, and closes the pipes. */
void capture_finish(struct capture *capture);
/* As fd_write_all, for the caller's stdio, which another of its users may have made non-blocking. */
must_check int capture_write(int fd, const char *bytes, size_t length);
