#include "libcontainer/net/rtnetlink.h"

#include <unistd.h>

#define REQUEST_BYTES 256
#define REPLY_BYTES 32768

struct mnl mnl;

struct mnl_socket *netlink_open(int family, struct error *err)
{
#define SYMBOL(name) LIBRARY_SYMBOL(mnl, name),
    static const struct library_symbol symbols[] = {MNL_FUNCTIONS(SYMBOL)};
    if (library_load("libmnl.so.0", symbols, array_length(symbols), err) < 0)
        return NULL;
    struct mnl_socket *socket = mnl.mnl_socket_open2(family, SOCK_CLOEXEC);
    if (!socket)
        error_errno(err, "open a netlink socket");
    return socket;
}

void rtnetlink_close(struct mnl_socket **socket)
{
    if (*socket)
        mnl.mnl_socket_close(*socket);
    *socket = NULL;
}

struct nlmsghdr *rtnetlink_request(struct arena *arena, uint16_t type, uint16_t flags)
{
    struct nlmsghdr *request = mnl.mnl_nlmsg_put_header(arena_alloc(arena, REQUEST_BYTES, 1));
    request->nlmsg_type = type;
    request->nlmsg_flags = NLM_F_REQUEST | flags;
    return request;
}

int rtnetlink_ask(struct mnl_socket *socket, const struct nlmsghdr *request, mnl_cb_t on_reply, void *context)
{
    if (mnl.mnl_socket_sendto(socket, request, request->nlmsg_len) < 0)
        return -1;
    char reply[REPLY_BYTES] __attribute__((aligned(MNL_ALIGNTO)));
    int status;
    do {
        ssize_t length = TEMP_FAILURE_RETRY(mnl.mnl_socket_recvfrom(socket, reply, sizeof reply));
        status = length < 0 ? MNL_CB_ERROR : mnl.mnl_cb_run(reply, (size_t)length, 0, 0, on_reply, context);
    } while (status > MNL_CB_STOP);
    return status;
}
