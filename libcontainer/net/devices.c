#include "libcontainer/net/devices.h"

#include <net/if.h>
#include <sys/param.h>

#include "libcontainer/net/rtnetlink.h"
#include "libcontainer/net/visit.h"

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
    rtnetlink_close(&move->outside);
    rtnetlink_close(&move->inside);
    arena_free(&move->arena);
}

static int look_inside(void *context, struct error *err)
{
    struct move *move = context;
    if (!(move->inside = netlink_open(NETLINK_ROUTE, err)))
        return -1;
    struct if_nameindex *interfaces = if_nameindex();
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
    const struct ifaddrmsg *address = mnl.mnl_nlmsg_get_payload(message);
    if (address->ifa_scope == RT_SCOPE_UNIVERSE && (address->ifa_flags & IFA_F_PERMANENT))
        *list_add(&move->arena, &move->addresses) = arena_copy(&move->arena, message, message->nlmsg_len);
    return MNL_CB_OK;
}

static int look_outside(struct move *move, struct error *err)
{
    if (!(move->outside = netlink_open(NETLINK_ROUTE, err)))
        return -1;
    struct nlmsghdr *request = rtnetlink_request(&move->arena, RTM_GETADDR, NLM_F_DUMP);
    mnl.mnl_nlmsg_put_extra_header(request, sizeof(struct ifaddrmsg));
    if (rtnetlink_ask(move->outside, request, keep_address, move) < 0)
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
    struct nlmsghdr *request = rtnetlink_request(&move->arena, RTM_SETLINK, NLM_F_ACK);
    struct ifinfomsg *link = mnl.mnl_nlmsg_put_extra_header(request, sizeof *link);
    *link = (struct ifinfomsg){.ifi_index = (int)old_index, .ifi_flags = IFF_UP, .ifi_change = IFF_UP};
    mnl.mnl_attr_put_u32(request, IFLA_NET_NS_FD, (uint32_t)move->namespace);
    mnl.mnl_attr_put_u32(request, IFLA_NEW_IFINDEX, new_index);
    mnl.mnl_attr_put_strz(request, IFLA_IFNAME, name_inside(device));
    if (rtnetlink_ask(move->outside, request, NULL, NULL) < 0)
        return error_errno(err, "move the interface");

    /* The move drops its addresses. The kernel's report of each is also the request that adds it. */
    list_each (message, move->addresses) {
        const struct nlmsghdr *report = *message;
        struct nlmsghdr *copy = (void *)arena_copy(&move->arena, report, report->nlmsg_len);
        struct ifaddrmsg *address = mnl.mnl_nlmsg_get_payload(copy);
        if (address->ifa_index != old_index)
            continue;
        address->ifa_index = new_index;
        copy->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | NLM_F_CREATE | NLM_F_EXCL;
        if (rtnetlink_ask(move->inside, copy, NULL, NULL) < 0)
            return error_errno(err, "restore an address");
    }
    return 0;
}

int net_devices_move(const struct oci_linux *linux, int namespace, struct error *err)
{
    if (linux->net_devices.count == 0)
        return 0;
    __attribute__((cleanup(move_end))) struct move move = {.namespace = namespace};
    if (net_visit(namespace, look_inside, &move, err) < 0 || look_outside(&move, err) < 0)
        return error_context(err, "linux.netDevices");
    list_each (device, linux->net_devices)
        if (check_device(&move, device, err) < 0)
            return error_context(err, "linux.netDevices[\"%.80s\"]", device->host_name);
    list_each (device, linux->net_devices)
        if (move_device(&move, device, err) < 0)
            return error_context(err, "linux.netDevices[\"%.80s\"]", device->host_name);
    return 0;
}
