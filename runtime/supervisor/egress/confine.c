/* What agentrt-egress and its dialler keep. Neither can open a file, and only the dialler makes sockets. */
#include <fcntl.h>
#include <linux/capability.h>
#include <sys/mman.h>

#include "runtime/supervisor/egress/egress.h"
#include "runtime/supervisor/helper_process.h"

int egress_confine(struct egress *egress, struct error *err)
{
    static const struct argument_rule by_argument[] = {
        {true, "mmap", 2, PROT_EXEC, 0},
        {true, "fcntl", 1, LOW_HALF, F_SETPIPE_SZ},
        {true, "fcntl", 1, LOW_HALF, F_SETFD},
        /* A pair of this type cannot be pointed at anything else. */
        {true, "socketpair", 1, LOW_HALF, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK},
    };
    const char *calls =
        "epoll_wait epoll_pwait epoll_ctl poll ppoll accept4 connect shutdown getsockopt setsockopt "
        "getsockname read pread64 recvfrom recvmsg write writev sendto sendmsg splice pipe2 close fstat newfstatat "
        "ftruncate brk munmap getrandom clock_gettime gettimeofday restart_syscall exit_group";
    return helper_confine(&(struct confinement){egress->workload_uid, 0, calls, by_argument,
                                                array_length(by_argument), .readable = -1, .cache = -1},
                          err);
}

int dialler_confine(const struct egress *egress, bool marks, struct error *err)
{
    static const struct argument_rule by_argument[] = {
        {true, "socket", 0, LOW_HALF, AF_INET},
        {true, "socket", 0, LOW_HALF, AF_INET6},
        {true, "setsockopt", 2, LOW_HALF, SO_MARK},
    };
    return helper_confine(&(struct confinement){egress->workload_uid,
                                                marks ? UINT64_C(1) << CAP_NET_ADMIN : 0,
                                                "read write sendmsg close exit_group", by_argument,
                                                array_length(by_argument), .readable = -1, .cache = -1},
                          err);
}
