#include "runtime/sandbox/capture.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "specs/base/fd.h"

int capture_open(struct arena *arena, struct capture *capture, struct error *err)
{
    for (size_t i = 0; i < array_length(capture->streams); i++) {
        int ends[2];
        if (pipe2(ends, O_CLOEXEC) < 0 || fcntl(ends[0], F_SETFL, O_NONBLOCK) < 0)
            return error_errno(err, "make a pipe");
        capture->streams[i] = (struct captured_stream){.pipe = ends[0], .kept = text_new(arena)};
        capture->inlets[i] = ends[1];
    }
    return 0;
}

int capture_write(int fd, const char *bytes, size_t length)
{
    while (length) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, bytes, length));
        if (written >= 0) {
            bytes += written;
            length -= (size_t)written;
        } else if (errno != EAGAIN || TEMP_FAILURE_RETRY(poll(&(struct pollfd){fd, POLLOUT, 0}, 1, -1)) < 0) {
            return -1;
        }
    }
    return 0;
}

static void deliver(struct capture *capture, struct captured_stream *stream, const char *bytes, size_t length)
{
    if (capture->limit && length > capture->limit - stream->length) {
        length = (size_t)(capture->limit - stream->length);
        capture->is_truncated = true;
    }
    stream->length += length;
    if (capture->keeps) {
        text_add_bytes(&stream->kept, bytes, length);
    } else if (capture_write(stream == capture->streams ? STDOUT_FILENO : STDERR_FILENO, bytes, length) < 0) {
        if (errno != EPIPE && errno != ECONNRESET)
            capture->write_error = errno;
        fd_close(&stream->pipe); /* so that the command learns that its reader is gone */
    }
}

/* Masks first: a secret that the limit cuts short would no longer be recognised. */
static void filter(struct capture *capture, struct captured_stream *stream, const char *bytes, size_t length)
{
    auto_arena struct arena arena = {0};
    struct text masked = text_new(&arena);
    if (!stream->redactor || (length && capture->limit && stream->length == capture->limit)) {
        deliver(capture, stream, bytes, length);
        return;
    }
    redactor_feed(stream->redactor, bytes, length, &masked);
    deliver(capture, stream, masked.bytes, masked.length);
}

bool capture_read(struct capture *capture, struct captured_stream *stream)
{
    char bytes[65536];
    ssize_t length = read(stream->pipe, bytes, sizeof bytes);
    if (length > 0)
        filter(capture, stream, bytes, (size_t)length);
    else if (length == 0 || errno != EAGAIN)
        fd_close(&stream->pipe);
    return length > 0;
}

void capture_finish(struct capture *capture)
{
    array_each (stream, capture->streams) {
        while (capture_read(capture, stream))
            continue;
        filter(capture, stream, "", 0);
        fd_close(&stream->pipe);
    }
}
