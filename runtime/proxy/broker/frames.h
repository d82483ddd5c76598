/* The WebSocket frames from a server, followed just far enough to scrub their payloads. Pure. */
#pragma once

#include "runtime/proxy/broker/scrubber.h"

/* Zeroed, it is at the start of a frame. */
struct frames {
    uint8_t head[14];
    size_t head_length;
    uint64_t payload_left;
};

void frames_pass(struct frames *frames, struct scrubber *scrubber, const char *bytes, size_t length,
                 struct text *out);
