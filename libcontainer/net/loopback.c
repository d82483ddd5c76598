#include "libcontainer/net/loopback.h"

#include <arpa/inet.h>
#include <errno.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "libcontainer/base/address.h"
#include "libcontainer/base/fd.h"

#define LOOPBACK_INDEX 1 /* in every namespace */

int loopback_up(struct error *err)
{
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK};
    auto_close int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return fd < 0 || ioctl(fd, SIOCSIFFLAGS, &request) < 0 ? error_errno(err, "bring up lo") : 0;
}

/* Fails with errno. */
static int add_default_route(int netlink, uint8_t family)
{
    bool is_ipv4 = family == AF_INET;
    struct route_request {
        struct nlmsghdr header;
        struct rtmsg route;
        struct {
            struct rtattr header;
            uint32_t value;
        } interface, ipv4_source;
    } request = {
        {is_ipv4 ? sizeof request : offsetof(struct route_request, ipv4_source), RTM_NEWROUTE,
         .nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | NLM_F_CREATE},
        /* IPv6 takes any but a local route to lo for a refusal. */
        {family, .rtm_table = RT_TABLE_MAIN, .rtm_protocol = RTPROT_BOOT, .rtm_scope = RT_SCOPE_LINK,
         .rtm_type = is_ipv4 ? RTN_UNICAST : RTN_LOCAL},
        {{sizeof request.interface, RTA_OIF}, LOOPBACK_INDEX},
        {{sizeof request.ipv4_source, RTA_PREFSRC}, htonl(INADDR_LOOPBACK)},
    };
    struct {
        struct nlmsghdr header;
        struct nlmsgerr result;
    } answer;
    if (send(netlink, &request, request.header.nlmsg_len, 0) < 0 ||
        recv(netlink, &answer, sizeof answer, 0) < 0)
        return -1;
    errno = -answer.result.error;
    return errno ? -1 : 0;
}

int loopback_route_all(struct error *err)
{
    if (loopback_up(err) < 0)
        return -1;
    auto_close int netlink = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    if (netlink < 0 || add_default_route(netlink, AF_INET) < 0)
        return error_errno(err, "add a route to lo");
    add_default_route(netlink, AF_INET6); /* the kernel may have none, or have it off */
    return 0;
}

int loopback_listen(int type, uint16_t port, int fds[2], struct error *err)
{
    const struct address addresses[] = {address_from_ipv4((uint8_t[]){127, 0, 0, 1}), {{[15] = 1}}};
    const int on = 1;
    for (size_t i = 0; i < array_length(addresses); i++) {
        union socket_address address;
        socklen_t length = address_to_socket(&addresses[i], port, &address);
        int fd = fds[i] = socket(address.any.sa_family, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
        if (fd < 0 && errno == EAFNOSUPPORT && i > 0)
            break;
        /* For TCP alone: with UDP, that option would let another socket share the port. */
        if (fd < 0 || setsockopt(fd, SOL_IP, IP_FREEBIND, &on, sizeof on) < 0 ||
            (type == SOCK_STREAM && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) < 0) ||
            bind(fd, &address.any, length) < 0 || (type == SOCK_STREAM && listen(fd, SOMAXCONN) < 0))
            return error_errno(err, "listen on port %u of %s", port, address_format(&addresses[i]).text);
    }
    return 0;
}
