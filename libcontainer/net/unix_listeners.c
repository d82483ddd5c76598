#include "libcontainer/net/unix_listeners.h"

#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/tcp.h>

#include "libcontainer/net/rtnetlink.h"
#include "specs/base/file.h"

#define KERNEL_MINOR_BITS 20

struct dump {
    struct arena *arena;
    struct unix_listeners found;
    uint32_t device; /* of the previous socket, and its text. Most sockets are on one file system. */
    const char *device_text;
};

static const char *device_text(struct dump *dump, uint32_t device)
{
    if (!dump->device_text || device != dump->device)
        dump->device_text = arena_format(dump->arena, "%u:%u", device >> KERNEL_MINOR_BITS,
                                         device & ((1U << KERNEL_MINOR_BITS) - 1));
    dump->device = device;
    return dump->device_text;
}

static int add_socket(const struct nlmsghdr *message, void *context)
{
    struct dump *dump = context;
    const struct unix_diag_msg *socket = NLMSG_DATA(message);
    if (socket->udiag_state != TCP_LISTEN && socket->udiag_type != SOCK_DGRAM)
        return MNL_CB_OK;

    struct unix_listener listener = {0};
    size_t left = NLMSG_PAYLOAD(message, sizeof *socket);
    for (const struct rtattr *part = (const void *)(socket + 1); RTA_OK(part, left);
         part = RTA_NEXT(part, left)) {
        const char *name = RTA_DATA(part);
        const struct unix_diag_vfs *file = RTA_DATA(part);
        if (part->rta_type == UNIX_DIAG_NAME && RTA_PAYLOAD(part) && *name == '/')
            listener.path = arena_copy(dump->arena, name, strnlen(name, RTA_PAYLOAD(part)));
        if (part->rta_type == UNIX_DIAG_VFS)
            listener.device = device_text(dump, file->udiag_vfs_dev);
    }
    if (listener.path)
        *list_add(dump->arena, &dump->found) = listener;
    return MNL_CB_OK;
}

static bool ask_sock_diag(struct arena *arena, struct unix_listeners *listeners)
{
    __attribute__((cleanup(rtnetlink_close))) struct mnl_socket *socket =
        netlink_open(NETLINK_SOCK_DIAG, UNREAD_ERROR);
    if (!socket)
        return false;
    struct nlmsghdr *request = rtnetlink_request(arena, SOCK_DIAG_BY_FAMILY, NLM_F_DUMP);
    struct unix_diag_req *wanted = mnl.mnl_nlmsg_put_extra_header(request, sizeof *wanted);
    /* In every state, because a datagram socket has no state for listening. */
    *wanted = (struct unix_diag_req){AF_UNIX, .udiag_states = UINT32_MAX,
                                     .udiag_show = UDIAG_SHOW_NAME | UDIAG_SHOW_VFS};
    struct dump dump = {.arena = arena};
    if (rtnetlink_ask(socket, request, add_socket, &dump) < 0)
        return false;
    *listeners = dump.found;
    return true;
}

static bool read_proc_table(struct arena *arena, struct unix_listeners *listeners)
{
    const char *table = file_read_or_null(arena, "/proc/net/unix", 64 * 1024 * 1024);
    split_each (line, arena, table ? table : "", '\n') {
        /* The first is the flag for "accepts connections", and the second a datagram socket. */
        bool is_listening = strstr(line, " 00010000 ") || strstr(line, " 0002 0");
        const char *path = strstr(line, " /");
        if (path && is_listening)
            list_add(arena, listeners)->path = path + 1;
    }
    return table;
}

bool unix_listeners_read(struct arena *arena, struct unix_listeners *listeners)
{
    /* sock_diag is six times as fast and names the file systems, but a kernel can be built without it. */
    return ask_sock_diag(arena, listeners) || read_proc_table(arena, listeners);
}
