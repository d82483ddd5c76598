#include "specs/base/address.h"

#include <arpa/inet.h>

#include "specs/base/number.h"

static const struct address mapped = {{[10] = 0xff, [11] = 0xff}};

struct address address_from_ipv4(const void *four_bytes)
{
    struct address address = mapped;
    memcpy(address.bytes + IPV4_AT, four_bytes, IPV4_BYTES);
    return address;
}

bool address_is_ipv4(const struct address *address)
{
    return memcmp(address->bytes, mapped.bytes, IPV4_AT) == 0;
}

int address_family(const struct address *address)
{
    return address_is_ipv4(address) ? AF_INET : AF_INET6;
}

bool address_equals(const struct address *a, const struct address *b)
{
    return memcmp(a->bytes, b->bytes, sizeof a->bytes) == 0;
}

bool address_parse(const char *text, struct address *address)
{
    *address = mapped;
    return inet_pton(AF_INET, text, address->bytes + IPV4_AT) == 1 ||
           inet_pton(AF_INET6, text, address->bytes) == 1;
}

struct address_text address_format(const struct address *address)
{
    struct address_text result = {0};
    inet_ntop(address_family(address), address->bytes + (address_is_ipv4(address) ? IPV4_AT : 0), result.text,
              sizeof result.text);
    return result;
}

bool address_range_parse(const char *text, struct address_range *range)
{
    struct address_text first = {0};
    size_t length = strcspn(text, "/");
    if (length >= sizeof first.text)
        return false;
    memcpy(first.text, text, length);
    uint64_t width = strchr(first.text, ':') ? 128 : 32, prefix = width;
    if (!address_parse(first.text, &range->first) ||
        (text[length] && !number_parse(text + length + 1, width, &prefix)))
        return false;
    range->bits = (unsigned)(128 - width + prefix);
    return address_range_holds(range, &range->first);
}

struct address address_range_mask(const struct address_range *range)
{
    struct address mask = {0};
    memset(mask.bytes, 0xff, range->bits / 8);
    if (range->bits % 8)
        mask.bytes[range->bits / 8] = (uint8_t)(0xff00 >> range->bits % 8);
    return mask;
}

bool address_range_holds(const struct address_range *range, const struct address *address)
{
    struct address masked = address_range_mask(range);
    for (size_t i = 0; i < sizeof masked.bytes; i++)
        masked.bytes[i] &= address->bytes[i];
    return address_equals(&masked, &range->first) &&
           address_is_ipv4(address) == address_is_ipv4(&range->first);
}

bool address_from_socket(const struct sockaddr *socket, struct address *address, uint16_t *port)
{
    union socket_address copy;
    if (socket->sa_family == AF_INET) {
        memcpy(&copy, socket, sizeof copy.ipv4);
        *address = address_from_ipv4(&copy.ipv4.sin_addr);
    } else if (socket->sa_family == AF_INET6) {
        memcpy(&copy, socket, sizeof copy.ipv6);
        memcpy(address->bytes, &copy.ipv6.sin6_addr, sizeof address->bytes);
    } else {
        return false;
    }
    if (port)
        *port = ntohs(copy.ipv4.sin_port); /* in the same place in both */
    return true;
}

socklen_t address_to_socket(const struct address *address, uint16_t port, union socket_address *socket)
{
    *socket = (union socket_address){.ipv6 = {(sa_family_t)address_family(address), htons(port)}};
    if (address_is_ipv4(address)) {
        memcpy(&socket->ipv4.sin_addr, address->bytes + IPV4_AT, IPV4_BYTES);
        return sizeof socket->ipv4;
    }
    memcpy(&socket->ipv6.sin6_addr, address->bytes, sizeof address->bytes);
    return sizeof socket->ipv6;
}
