/* The kernel's reports of the packets that the gate refused. Pure. */
#pragma once

#include "runtime/network/rules.h"
#include "specs/base/cursor.h"

struct refused_packet {
    struct address to;
    uint8_t protocol;
    uint16_t port; /* for TCP and UDP */
};

/* Takes the next packet out of a datagram from firewall_subscribe. False at its end. */
must_check bool packet_log_next(struct cursor *messages, struct refused_packet *packet);
/* The fields of net.denied. */
struct json *packet_log_denial(struct arena *arena, const struct refused_packet *packet);
