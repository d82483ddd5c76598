#include "runtime/isolation/microvm/wire/relay.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "specs/base/fd.h"

#define LAST_FRAMES 40 /* more than the largest pipe holds */

void relay_send(const struct relay *relay, struct frame frame)
{
    uint8_t bytes[FRAME_MAX_BYTES];
    ignore_result(send(relay->socket, bytes, frame_write(&frame, bytes), MSG_NOSIGNAL));
}

int relay_receive(struct relay *relay, struct frame *frame, struct error *err)
{
    ssize_t length;
    do /* a reset comes ahead of the frames that are still queued */
        length = recv(relay->socket, relay->received, sizeof relay->received, 0);
    while (length < 0 && (errno == EINTR || errno == ECONNRESET));
    if (length <= 0)
        return error_code(err, EPIPE, "the session was cut off");
    int size = frame_read(relay->received, (size_t)length, side_opposite(relay->side), frame, err);
    return size == length ? 0 : error_set(err, "a malformed message came");
}

static void tell(const struct relay *relay, enum frame_type type, enum stream_name name)
{
    relay_send(relay, (struct frame){.type = type, .value = (uint8_t)name});
}

static void send_some(struct relay *relay, enum stream_name name, bool is_readable)
{
    struct stream *stream = &relay->streams[name];
    if (relay->is_finishing && relay->frames_left[name]-- == 0)
        is_readable = false;
    ssize_t length = is_readable ? read(stream->fd, stream->bytes, sizeof stream->bytes) : 0;
    if (length > 0) {
        stream->awaits_turn = true;
        relay_send(relay, (struct frame){FRAME_DATA, (uint8_t)name, stream->bytes, .length = (size_t)length});
    } else if (length == 0 || errno != EAGAIN) {
        fd_close(&stream->fd);
        tell(relay, FRAME_END, name);
    }
}

/* The host's descriptors are shared, so they stay blocking. A pipe that polls writable takes PIPE_BUF. */
static void write_some(struct relay *relay, enum stream_name name)
{
    struct stream *stream = &relay->streams[name];
    size_t left = stream->length - stream->written;
    ssize_t length = write(stream->fd, stream->bytes + stream->written,
                           relay->side == SIDE_HOST && left > PIPE_BUF ? PIPE_BUF : left);
    if (length < 0 && errno == EAGAIN)
        return;
    if (length >= 0 && (stream->written += (size_t)length) < stream->length)
        return;
    stream->written = stream->length = 0;
    if (length < 0)
        fd_close(&stream->fd);
    tell(relay, length < 0 ? FRAME_UNWANTED : FRAME_TAKEN, name);
}

static int take_frame(struct relay *relay, struct frame *frame, struct error *err)
{
    if (relay_receive(relay, frame, err) < 0)
        return -1;
    if (frame->type < FRAME_DATA || frame->type > FRAME_UNWANTED || frame->value >= RELAY_STREAMS)
        return RELAY_FRAME;
    struct stream *stream = &relay->streams[frame->value];
    if (stream->length)
        return error_set(err, "a message came out of turn");
    stream->awaits_turn = false;
    if (frame->type == FRAME_DATA && stream->fd < 0)
        tell(relay, FRAME_UNWANTED, frame->value);
    else if (frame->type == FRAME_DATA)
        memcpy(stream->bytes, frame->payload, stream->length = frame->length);
    else if (frame->type != FRAME_TAKEN)
        fd_close(&stream->fd);
    return RELAY_NOTHING;
}

int relay_turn(struct relay *relay, int waker, struct frame *frame, struct error *err)
{
    struct pollfd watches[RELAY_STREAMS + 2] = {[RELAY_STREAMS] = {relay->socket, POLLIN, 0},
                                                {waker, POLLIN, 0}};
    bool waits = true;
    for (enum stream_name name = 0; name < RELAY_STREAMS; name++) {
        const struct stream *stream = &relay->streams[name];
        bool sends = stream_sender(name) == relay->side;
        bool can_move = stream->fd >= 0 && (sends ? !stream->awaits_turn : stream->length > 0);
        watches[name] = (struct pollfd){can_move ? stream->fd : -1, sends ? POLLIN : POLLOUT, 0};
        waits &= !(sends && can_move && relay->is_finishing);
    }
    if (TEMP_FAILURE_RETRY(poll(watches, array_length(watches), waits ? -1 : 0)) < 0)
        return error_errno(err, "poll");

    for (enum stream_name name = 0; name < RELAY_STREAMS; name++) {
        const struct pollfd *watch = &watches[name];
        if (watch->events == POLLOUT && watch->revents)
            write_some(relay, name);
        else if (watch->events == POLLIN && watch->fd >= 0 && (watch->revents || relay->is_finishing))
            send_some(relay, name, watch->revents);
    }
    if (watches[RELAY_STREAMS + 1].revents)
        return RELAY_WOKEN;
    return watches[RELAY_STREAMS].revents ? take_frame(relay, frame, err) : RELAY_NOTHING;
}

void relay_finish(struct relay *relay)
{
    relay->is_finishing = true;
    array_each (left, relay->frames_left)
        *left = LAST_FRAMES;
}

bool relay_is_drained(const struct relay *relay)
{
    for (enum stream_name name = 0; name < RELAY_STREAMS; name++)
        if (stream_sender(name) == relay->side && relay->streams[name].fd >= 0)
            return false;
    return true;
}
