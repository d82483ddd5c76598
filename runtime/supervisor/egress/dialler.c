/*
 * The gate lets out only sockets with a mark, and setting that takes CAP_NET_ADMIN. So a second process
 * keeps that one capability. All that it ever reads is which of four kinds of socket to make.
 */
#include <errno.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "libcontainer/net/visit.h"
#include "libcontainer/process/channel.h"
#include "runtime/network/gate.h"
#include "runtime/supervisor/egress/egress.h"
#include "specs/base/fd.h"

enum {
    WANTS_IPV6 = 1,
    WANTS_DATAGRAMS = 2,
};

static int make_socket(uint8_t wanted, bool marks)
{
    auto_close int fd =
        socket(wanted & WANTS_IPV6 ? AF_INET6 : AF_INET,
               (wanted & WANTS_DATAGRAMS ? SOCK_DGRAM : SOCK_STREAM) | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 ||
        (marks && setsockopt(fd, SOL_SOCKET, SO_MARK, &(uint32_t){GATE_MARK}, sizeof(uint32_t)) < 0))
        return -1;
    return fd_take(&fd);
}

static _Noreturn void be_dialler(const struct egress *egress, int line)
{
    /* With no namespace to dial from it stays in the caller's, where there is no gate to pass. */
    bool marks = ioctl(EGRESS_DIAL_FROM, NS_GET_NSTYPE) == CLONE_NEWNET;
    struct message report = {.type = MESSAGE_FAILED};
    prctl(PR_SET_NAME, "agentrt-dialler");
    if ((!marks || net_enter(EGRESS_DIAL_FROM, &report.text) == 0) &&
        fd_close_from(0, &line, 1, &report.text) == 0 && dialler_confine(egress, marks, &report.text) == 0)
        report.type = MESSAGE_READY;
    if (channel_send(line, &report, -1) < 0 || report.type != MESSAGE_READY)
        _exit(1);

    for (uint8_t wanted; read(line, &wanted, 1) == 1;) {
        auto_close int fd = make_socket(wanted, marks);
        int code = fd < 0 ? errno : 0;
        if (fd_send(line, &code, sizeof code, fd) < 0)
            break;
    }
    _exit(0);
}

int dialler_start(struct egress *egress, struct error *err)
{
    int ends[2];
    pid_t pid;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0 || (pid = fork()) < 0)
        return error_errno(err, "fork");
    if (pid == 0)
        be_dialler(egress, ends[1]);
    close(ends[1]);
    close(EGRESS_DIAL_FROM);
    egress->dialler = ends[0];

    struct message report;
    if (channel_receive(egress->dialler, &report, NULL) < 0 || report.type == MESSAGE_NONE)
        return error_set(err, "it was killed");
    *err = report.text;
    return report.type == MESSAGE_READY ? 0 : -1;
}

int dialler_socket(struct egress *egress, int family, int type)
{
    uint8_t wanted = (family == AF_INET6 ? WANTS_IPV6 : 0) | (type == SOCK_DGRAM ? WANTS_DATAGRAMS : 0);
    int code = 0, fd = -1;
    if (fd_write_all(egress->dialler, &wanted, 1) < 0 ||
        fd_receive(egress->dialler, &code, sizeof code, &fd) < 0)
        return -1;
    errno = code ? code : EMFILE;
    return fd;
}
