#include "libcontainer/net/devices.h"

#include <errno.h>
#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <sched.h>
#include <sys/param.h>

#include "libcontainer/base/fd.h"
#include "libcontainer/base/file.h"
#include "libcontainer/base/library.h"
#include "libcontainer/net/visit.h"

#define REQUEST_BYTES 256
#define REPLY_BYTES 32768

static struct {
    LIBRARY_FUNCTION(mnl_socket_open2);
    LIBRARY_FUNCTION(mnl_socket_close);
    LIBRARY_FUNCTION(mnl_socket_sendto);
    LIBRARY_FUNCTION(mnl_socket_recvfrom);
    LIBRARY_FUNCTION(mnl_cb_run);
    LIBRARY_FUNCTION(mnl_nlmsg_put_header);
    LIBRARY_FUNCTION(mnl_nlmsg_put_extra_header);
    LIBRARY_FUNCTION(mnl_nlmsg_get_payload);
    LIBRARY_FUNCTION(mnl_attr_put_u32);
    LIBRARY_FUNCTION(mnl_attr_put_strz);
} api;

static const struct library_symbol symbols[] = {
    LIBRARY_SYMBOL(api, mnl_socket_open2),
    LIBRARY_SYMBOL(api, mnl_socket_close),
    LIBRARY_SYMBOL(api, mnl_socket_sendto),
    LIBRARY_SYMBOL(api, mnl_socket_recvfrom),
    LIBRARY_SYMBOL(api, mnl_cb_run),
    LIBRARY_SYMBOL(api, mnl_nlmsg_put_header),
    LIBRARY_SYMBOL(api, mnl_nlmsg_put_extra_header),
    LIBRARY_SYMBOL(api, mnl_nlmsg_get_payload),
    LIBRARY_SYMBOL(api, mnl_attr_put_u32),
    LIBRARY_SYMBOL(api, mnl_attr_put_strz),
};

struct move {
    struct arena arena;
    int namespace;
    struct mnl_socket *outside, *inside;
    struct strings names_inside;
    unsigned last_index_inside;
    struct LIST_OF(void *) addresses; /* the host's, as the kernel reported them */
};

static void move_end(struct move *move)
{
    if (move->outside)
        api.mnl_socket_close(move->outside);
    if (move->inside)
        api.mnl_socket_close(move->inside);
    arena_free(&move->arena);
}

static struct nlmsghdr *new_request(struct move *move, uint16_t type, uint16_t flags)
{
    struct nlmsghdr *request = api.mnl_nlmsg_put_header(arena_alloc(&move->arena, REQUEST_BYTES, 1));
    request->nlmsg_type = type;
    request->nlmsg_flags = NLM_F_REQUEST | flags;
    return request;
}

/* Fails with errno. */
static int ask(struct move *move, struct mnl_socket *socket, const struct nlmsghdr *request,
               mnl_cb_t on_reply)
{
    if (api.mnl_socket_sendto(socket, request, request->nlmsg_len) < 0)
        return -1;
    char reply[REPLY_BYTES] __attribute__((aligned(MNL_ALIGNTO)));
    int status;
    do {
        ssize_t length = TEMP_FAILURE_RETRY(api.mnl_socket_recvfrom(socket, reply, sizeof reply));
        status = length < 0 ? MNL_CB_ERROR : api.mnl_cb_run(reply, (size_t)length, 0, 0, on_reply, move);
    } while (status > MNL_CB_STOP);
    return status;
}

static int look_inside(void *context, struct error *err)
{
    struct move *move = context;
    move->inside = api.mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC);
    struct if_nameindex *interfaces = move->inside ? if_nameindex() : NULL;
    int result = interfaces ? 0 : error_errno(err, "list the container's interfaces");
    for (struct if_nameindex *entry = interfaces; entry && entry->if_index; entry++) {
        strings_add(&move->arena, &move->names_inside, arena_string(&move->arena, entry->if_name));
        move->last_index_inside = MAX(move->last_index_inside, entry->if_index);
    }
    if (interfaces)
        if_freenameindex(interfaces);
    return result;
}

static int keep_address(const struct nlmsghdr *message, void *context)
{
    struct move *move = context;
    const struct ifaddrmsg *address = api.mnl_nlmsg_get_payload(message);
    if (address->ifa_scope == RT_SCOPE_UNIVERSE && (address->ifa_flags & IFA_F_PERMANENT))
        *list_add(&move->arena, &move->addresses) = arena_copy(&move->arena, message, message->nlmsg_len);
    return MNL_CB_OK;
}

static int look_outside(struct move *move, struct error *err)
{
    struct nlmsghdr *request = new_request(move, RTM_GETADDR, NLM_F_DUMP);
    api.mnl_nlmsg_put_extra_header(request, sizeof(struct ifaddrmsg));
    move->outside = api.mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC);
    if (!move->outside || ask(move, move->outside, request, keep_address) < 0)
        return error_errno(err, "list the host's addresses");
    return 0;
}

static const char *name_inside(const struct oci_net_device *device)
{
    return text_is_empty(device->target.name) ? device->host_name : device->target.name;
}

static int check_device(struct move *move, const struct oci_net_device *device, struct error *err)
{
    const char *name = name_inside(device), *percent = strchr(name, '%');
    /* The ioctl behind if_nametoindex would take "eth0:1" for eth0. */
    if (strchr(device->host_name, ':') || if_nametoindex(device->host_name) == 0)
        return error_set(err, "the host has no such interface");
    if (strlen(name) >= IF_NAMESIZE || strpbrk(name, "/: \t\n\v\f\r") || text_is_one_of(name, ". ..") ||
        (percent && !text_is(percent, "%d")))
        return error_set(err, "\"%.80s\" cannot name an interface", name);
    /* For a name that ends in %d the kernel picks a free number. */
    if (!percent && strings_contain(&move->names_inside, name))
        return error_set(err, "the container has an interface \"%s\" already; choose another name", name);
    strings_add(&move->arena, &move->names_inside, name);
    return 0;
}

static int move_device(struct move *move, const struct oci_net_device *device, struct error *err)
{
    /* We choose its new index, since its new name may be the kernel's choice. */
    unsigned old_index = if_nametoindex(device->host_name), new_index = ++move->last_index_inside;
    if (old_index == 0)
        return error_set(err, "the interface has gone from the host");
    struct nlmsghdr *request = new_request(move, RTM_SETLINK, NLM_F_ACK);
    struct ifinfomsg *link = api.mnl_nlmsg_put_extra_header(request, sizeof *link);
    *link = (struct ifinfomsg){.ifi_index = (int)old_index, .ifi_flags = IFF_UP, .ifi_change = IFF_UP};
    api.mnl_attr_put_u32(request, IFLA_NET_NS_FD, (uint32_t)move->namespace);
    api.mnl_attr_put_u32(request, IFLA_NEW_IFINDEX, new_index);
    api.mnl_attr_put_strz(request, IFLA_IFNAME, name_inside(device));
    if (ask(move, move->outside, request, NULL) < 0)
        return error_errno(err, "move the interface");

    /* The move drops its addresses. The kernel's report of each is also the request that adds it. */
    list_each (message, move->addresses) {
        const struct nlmsghdr *report = *message;
        struct nlmsghdr *copy = (void *)arena_copy(&move->arena, report, report->nlmsg_len);
        struct ifaddrmsg *address = api.mnl_nlmsg_get_payload(copy);
        if (address->ifa_index != old_index)
            continue;
        address->ifa_index = new_index;
        copy->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | NLM_F_CREATE | NLM_F_EXCL;
        if (ask(move, move->inside, copy, NULL) < 0)
            return error_errno(err, "restore an address");
    }
    return 0;
}

int net_devices_move(const struct oci_linux *linux, int namespace, struct error *err)
{
    if (linux->net_devices.count == 0)
        return 0;
    __attribute__((cleanup(move_end))) struct move move = {.namespace = namespace};
    if (library_load("libmnl.so.0", symbols, array_length(symbols), err) < 0 ||
        net_visit(namespace, look_inside, &move, err) < 0 || look_outside(&move, err) < 0)
        return error_context(err, "linux.netDevices");
    list_each (device, linux->net_devices)
        if (check_device(&move, device, err) < 0)
            return error_context(err, "linux.netDevices[\"%.80s\"]", device->host_name);
    list_each (device, linux->net_devices)
        if (move_device(&move, device, err) < 0)
            return error_context(err, "linux.netDevices[\"%.80s\"]", device->host_name);
    return 0;
}
