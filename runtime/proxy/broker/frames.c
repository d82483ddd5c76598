#include "runtime/proxy/broker/frames.h"

#include <sys/param.h>

#include "specs/base/cursor.h"

#define MASKED 0x80U
#define LENGTH_IN_2_BYTES 126
#define LENGTH_IN_8_BYTES 127

/* RFC 6455, 5.2. False while it is incomplete. */
static bool read_head(const struct frames *frames, uint64_t *payload)
{
    struct cursor head = cursor_over(frames->head, frames->head_length);
    uint32_t second = cursor_number(&head, 2) & 0xff;
    *payload = second & ~MASKED;
    if (*payload == LENGTH_IN_2_BYTES) {
        *payload = cursor_number(&head, 2);
    } else if (*payload == LENGTH_IN_8_BYTES) {
        *payload = (uint64_t)cursor_number(&head, 4) << 32;
        *payload |= cursor_number(&head, 4);
    }
    cursor_take(&head, second & MASKED ? 4 : 0);
    return !head.is_overrun;
}

void frames_pass(struct frames *frames, struct scrubber *scrubber, const char *bytes, size_t length,
                 struct text *out)
{
    scrubber->keeps_length = true;
    for (size_t step; length; bytes += step, length -= step) {
        uint64_t payload;
        if ((step = MIN(length, frames->payload_left))) {
            frames->payload_left -= step;
            scrubber_pass(scrubber, bytes, step, !frames->payload_left, out);
            continue;
        }
        text_add_bytes(out, bytes, step = 1);
        frames->head[frames->head_length++] = (uint8_t)*bytes;
        if (read_head(frames, &payload))
            *frames = (struct frames){.payload_left = payload};
    }
}
