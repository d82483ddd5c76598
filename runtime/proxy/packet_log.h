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
/* The `rule` of its net.denied event. */
const char *packet_log_rule(const struct refused_packet *packet);
