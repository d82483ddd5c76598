#include "runtime/proxy/packet_log.h"

#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_log.h>
#include <linux/netlink.h>
#include <netinet/icmp6.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>
#include <sys/param.h>

#include "runtime/network/address_class.h"

/*
 * The kernel also sends packets of its own accord: IGMP, and resets and errors in answer to what comes for a
 * socket that has closed, such as one that we dialled. `rest` begins after the ports, if there are any.
 */
static bool is_attempt(uint8_t protocol, struct cursor *rest)
{
    switch (protocol) {
    case IPPROTO_TCP:
        cursor_take(rest, offsetof(struct tcphdr, th_flags) - offsetof(struct tcphdr, th_seq));
        return (cursor_number(rest, 1) & (TH_SYN | TH_ACK)) == TH_SYN;
    case IPPROTO_ICMP:
        return cursor_number(rest, 1) != ICMP_DEST_UNREACH;
    case IPPROTO_ICMPV6:
        return cursor_number(rest, 1) & ICMP6_INFOMSG_MASK;
    default:
        return protocol != IPPROTO_IGMP;
    }
}

static bool read_packet(struct cursor bytes, struct refused_packet *packet)
{
    struct cursor start = bytes;
    if (cursor_number(&start, 1) >> 4 == IPVERSION) {
        struct iphdr header;
        cursor_copy(&bytes, &header, sizeof header);
        cursor_take(&bytes, header.ihl * 4U - sizeof header);
        *packet = (struct refused_packet){address_from_ipv4(&header.daddr), header.protocol, 0};
    } else {
        struct ip6_hdr header;
        cursor_copy(&bytes, &header, sizeof header);
        *packet = (struct refused_packet){.protocol = header.ip6_nxt};
        memcpy(packet->to.bytes, &header.ip6_dst, sizeof packet->to.bytes);
    }
    if (packet->protocol == IPPROTO_TCP || packet->protocol == IPPROTO_UDP)
        packet->port = (uint16_t)cursor_number(&bytes, 4); /* the low half; the source is the high one */
    return is_attempt(packet->protocol, &bytes) && !bytes.is_overrun;
}

/* Netlink's lengths count the header, and not the padding that follows. */
static struct cursor take_padded(struct cursor *cursor, size_t length, size_t header)
{
    struct cursor content = cursor_take(cursor, length - header);
    cursor_take(cursor, MIN(-length % NLMSG_ALIGNTO, cursor->left));
    return content;
}

bool packet_log_next(struct cursor *messages, struct refused_packet *packet)
{
    while (messages->left) {
        struct nlmsghdr header;
        cursor_copy(messages, &header, sizeof header);
        struct cursor attributes = take_padded(messages, header.nlmsg_len, sizeof header);
        cursor_take(&attributes, sizeof(struct nfgenmsg));
        while (header.nlmsg_type == (NFNL_SUBSYS_ULOG << 8 | NFULNL_MSG_PACKET) && attributes.left) {
            struct nlattr attribute;
            cursor_copy(&attributes, &attribute, sizeof attribute);
            struct cursor value = take_padded(&attributes, attribute.nla_len, sizeof attribute);
            if (attribute.nla_type == NFULA_PAYLOAD && read_packet(value, packet))
                return true;
        }
    }
    return false;
}

const char *packet_log_rule(const struct refused_packet *packet)
{
    if (address_classify(&packet->to, &(struct addresses){0}) == ADDRESS_METADATA)
        return RULE_METADATA;
    return packet->protocol == IPPROTO_TCP ? RULE_NETWORK : RULE_PROTOCOL;
}
