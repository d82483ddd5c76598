#include "libcontainer/net/routes.h"

#include <arpa/inet.h>

#include "libcontainer/net/loopback.h"
#include "libcontainer/net/rtnetlink.h"

#define LOOPBACK_INDEX 1 /* in every namespace */

static int add_default_route(struct mnl_socket *socket, uint8_t family)
{
    auto_arena struct arena arena = {0};
    struct nlmsghdr *request = rtnetlink_request(&arena, RTM_NEWROUTE, NLM_F_ACK | NLM_F_CREATE);
    struct rtmsg *route = mnl.mnl_nlmsg_put_extra_header(request, sizeof *route);
    /*
     * For IPv6 the route must be of the local type. The kernel turns any other route through lo into one that
     * rejects packets.
     */
    *route =
        (struct rtmsg){family, .rtm_table = RT_TABLE_MAIN, .rtm_protocol = RTPROT_BOOT,
                       .rtm_scope = RT_SCOPE_LINK, .rtm_type = family == AF_INET ? RTN_UNICAST : RTN_LOCAL};
    mnl.mnl_attr_put_u32(request, RTA_OIF, LOOPBACK_INDEX);
    if (family == AF_INET)
        mnl.mnl_attr_put_u32(request, RTA_PREFSRC, htonl(INADDR_LOOPBACK));
    return rtnetlink_ask(socket, request, NULL, NULL);
}

int routes_all_to_loopback(struct error *err)
{
    __attribute__((cleanup(rtnetlink_close))) struct mnl_socket *socket = netlink_open(NETLINK_ROUTE, err);
    if (!socket || loopback_up(err) < 0)
        return -1;
    if (add_default_route(socket, AF_INET) < 0)
        return error_errno(err, "add a route to lo");
    add_default_route(socket, AF_INET6); /* the kernel may have none, or have it off */
    return 0;
}
