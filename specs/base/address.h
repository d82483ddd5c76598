/* IP addresses. One form serves both families, so that no check can forget one: IPv4 is kept mapped. */
#pragma once

#include <netinet/in.h>

#include "specs/base/list.h"

#define IPV4_AT 12 /* where an IPv4 address starts in `bytes` */
#define IPV4_BYTES 4

struct address {
    uint8_t bytes[16];
};

struct address_range {
    struct address first;
    unsigned bits; /* of all 128, for IPv4 too */
};

struct addresses LIST_OF(struct address);
struct address_ranges LIST_OF(struct address_range);

union socket_address {
    struct sockaddr any;
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
};

struct address_text {
    char text[INET6_ADDRSTRLEN];
};

struct address address_from_ipv4(const void *four_bytes);
bool address_is_ipv4(const struct address *address);
/* AF_INET or AF_INET6. */
int address_family(const struct address *address);
bool address_equals(const struct address *a, const struct address *b);

/* The standard forms only: no octal, no zone, and not "127.1". */
must_check bool address_parse(const char *text, struct address *address);
struct address_text address_format(const struct address *address);

/* "10.0.0.0/8", or one address. False if it has bits set beyond its prefix. */
must_check bool address_range_parse(const char *text, struct address_range *range);
/* A range holds addresses of its own family only. */
bool address_range_holds(const struct address_range *range, const struct address *address);
struct address address_range_mask(const struct address_range *range);

/* False for another family. `port` may be NULL. */
must_check bool address_from_socket(const struct sockaddr *socket, struct address *address, uint16_t *port);
/* Returns the length. */
socklen_t address_to_socket(const struct address *address, uint16_t port, union socket_address *socket);
