/*
 * The guest's link. Nothing here protects anything: the gate is on the host's side. The gate's stand-in
 * addresses and engines' resolvers are in 127/8, so all of that but 127.0.0.1 is routed to the host's side.
 */
#include <arpa/inet.h>
#include <net/if.h>
#include <net/route.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "libcontainer/net/loopback.h"
#include "runtime/isolation/microvm/guest/guest.h"
#include "runtime/isolation/microvm/job.h"
#include "runtime/network/gate.h"
#include "specs/base/address.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"

#define INTERFACE "eth0"
#define OPEN_QUERIES 32

static struct sockaddr ipv4(const char *text, uint16_t port)
{
    union socket_address address = {.ipv4 = {.sin_family = AF_INET, .sin_port = htons(port)}};
    inet_pton(AF_INET, text, &address.ipv4.sin_addr);
    return address.any;
}

int guest_network_up(struct error *err)
{
    const struct {
        unsigned long request;
        const void *argument;
    } calls[] = {
        {SIOCSIFNETMASK, &(struct ifreq){.ifr_name = "lo", .ifr_netmask = ipv4("255.255.255.255", 0)}},
        {SIOCSIFADDR, &(struct ifreq){.ifr_name = INTERFACE, .ifr_addr = ipv4(LINK_GUEST, 0)}},
        {SIOCSIFNETMASK, &(struct ifreq){.ifr_name = INTERFACE, .ifr_netmask = ipv4(LINK_MASK, 0)}},
        {SIOCSIFFLAGS, &(struct ifreq){.ifr_name = INTERFACE, .ifr_flags = IFF_UP}},
        {SIOCADDRT, &(struct rtentry){.rt_dst = ipv4("0.0.0.0", 0),
                                      .rt_gateway = ipv4(LINK_HOST, 0),
                                      .rt_flags = RTF_UP | RTF_GATEWAY}},
    };
    if (loopback_up(err) < 0 ||
        file_write(AT_FDCWD, "/proc/sys/net/ipv4/conf/" INTERFACE "/route_localnet", "1", err) < 0)
        return -1;
    auto_close int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    array_each (call, calls)
        if (ioctl(fd, call->request, call->argument) < 0)
            return error_errno(err, "ioctl %#lx", call->request);
    return 0;
}

/*
 * Each query is sent from a socket of its own, which replaces the oldest one. The socket that an answer
 * arrives on tells us which client asked.
 */
static _Noreturn void forward(int listener)
{
    const struct sockaddr host = ipv4(LINK_HOST, DNS_PORT);
    struct sockaddr askers[OPEN_QUERIES];
    struct pollfd watches[OPEN_QUERIES + 1];
    char bytes[4096];
    array_each (watch, watches)
        *watch = (struct pollfd){watch == &watches[OPEN_QUERIES] ? listener : -1, POLLIN, 0};
    for (size_t next = 0;;) {
        poll(watches, array_length(watches), -1);
        for (size_t i = 0; i < OPEN_QUERIES; i++) {
            if (!watches[i].revents)
                continue;
            ssize_t length = recv(watches[i].fd, bytes, sizeof bytes, MSG_DONTWAIT);
            if (length > 0)
                sendto(listener, bytes, (size_t)length, 0, &askers[i], sizeof askers[i]);
            fd_close(&watches[i].fd);
        }
        socklen_t size = sizeof askers[next];
        ssize_t length = recvfrom(listener, bytes, sizeof bytes, MSG_DONTWAIT, &askers[next], &size);
        if (length <= 0)
            continue;
        fd_close(&watches[next].fd);
        watches[next].fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
        if (watches[next].fd >= 0 && connect(watches[next].fd, &host, sizeof host) == 0)
            send(watches[next].fd, bytes, (size_t)length, 0);
        next = (next + 1) % OPEN_QUERIES;
    }
}

int guest_forward_dns(struct error *err)
{
    const struct sockaddr own = ipv4("127.0.0.1", DNS_PORT);
    auto_close int listener = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    pid_t pid;
    if (listener < 0 || bind(listener, &own, sizeof own) < 0 || (pid = fork()) < 0)
        return error_errno(err, "forward DNS");
    if (pid == 0)
        forward(listener);
    return 0;
}
