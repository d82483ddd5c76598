/* One end of a session: it carries streams between descriptors and frames. The same on both sides. */
#pragma once

#include "runtime/isolation/microvm/wire/frame.h"

#define RELAY_STREAMS STREAM_JOB

struct relay {
    enum side side;
    int socket; /* to the switchboard */
    struct stream {
        int fd;           /* the relay's to close; -1 before it is there, and once it has ended */
        bool awaits_turn; /* sent, and not yet taken */
        /* Received, and not yet written. */
        uint8_t bytes[FRAME_MAX_PAYLOAD];
        size_t written, length;
    } streams[RELAY_STREAMS];
    /* After relay_finish: how many more frames each stream may send. */
    bool is_finishing;
    unsigned frames_left[RELAY_STREAMS];
    uint8_t received[FRAME_MAX_BYTES];
};

enum relay_event {
    RELAY_NOTHING,
    RELAY_FRAME, /* one that is not about the streams */
    RELAY_WOKEN,
};

/* If the switchboard has gone, the next relay_receive says so. */
void relay_send(const struct relay *relay, struct frame frame);
/* Blocks. The payload lasts until the next call. The error's code is EPIPE if the session is over. */
must_check int relay_receive(struct relay *relay, struct frame *frame, struct error *err);

/* Waits until a stream can move, a frame comes or `waker` is readable. Returns an enum relay_event or -1. */
must_check int relay_turn(struct relay *relay, int waker, struct frame *frame, struct error *err);
/* From now on only what is already waiting is sent, though a process that is left may keep writing. */
void relay_finish(struct relay *relay);
/* Whether all that this side had to send has been taken. */
bool relay_is_drained(const struct relay *relay);
