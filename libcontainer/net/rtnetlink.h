/* Requests about interfaces, addresses, routes and sockets. Only a run that makes one loads libmnl. */
#pragma once

#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>

#include "specs/base/arena.h"
#include "specs/base/library.h"

/* clang-format off */
#define MNL_FUNCTIONS(X) \
    X(mnl_socket_open2) X(mnl_socket_close) X(mnl_socket_sendto) X(mnl_socket_recvfrom) X(mnl_cb_run) \
    X(mnl_nlmsg_put_header) X(mnl_nlmsg_put_extra_header) X(mnl_nlmsg_get_payload) X(mnl_attr_put_u32) \
    X(mnl_attr_put_strz)
/* clang-format on */

extern struct mnl {
    MNL_FUNCTIONS(LIBRARY_MEMBER)
} mnl;

/* A socket of the caller's network namespace, or NULL. It comes before any other use of `mnl`. */
struct mnl_socket *netlink_open(int family, struct error *err);
void rtnetlink_close(struct mnl_socket **socket);

/* With room for a header and a few short attributes. */
struct nlmsghdr *rtnetlink_request(struct arena *arena, uint16_t type, uint16_t flags);
/* Fails with errno. */
int rtnetlink_ask(struct mnl_socket *socket, const struct nlmsghdr *request, mnl_cb_t on_reply,
                  void *context);
