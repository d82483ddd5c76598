/*
 * What the proxy keeps. It comes from the supervisor without privilege, so this is only its filter. It
 * inherits the supervisor's too, so a call that is added here must also be in supervisor/confine.c.
 */
#include <fcntl.h>
#include <netinet/in.h>
#include <sys/mman.h>

#include "runtime/proxy/proxy.h"

#define GIVEN_DESCRIPTOR (LOW_HALF & ~(uint64_t)(PROXY_DESCRIPTORS - 1)), 0

int proxy_confine(struct error *err)
{
    static const struct argument_rule by_argument[] = {
        {true, "mmap", 2, PROT_EXEC, 0},
        {true, "fcntl", 1, LOW_HALF, F_SETPIPE_SZ},
        {true, "fcntl", 1, LOW_HALF, F_SETFD},
        /* The sockets that the supervisor dials pass the gate, so none may be given another address or route.
         */
        {true, "setsockopt", 1, LOW_HALF, SOL_SOCKET},
        {true, "setsockopt", 1, LOW_HALF, IPPROTO_TCP},
        {true, "sendto", 4, UINT64_MAX, 0},
        {true, "sendto", 0, GIVEN_DESCRIPTOR},
        {true, "sendmsg", 0, GIVEN_DESCRIPTOR},
        {false, "close", 0, GIVEN_DESCRIPTOR},
        {false, "dup3", 1, GIVEN_DESCRIPTOR},
    };
    const char *calls =
        "epoll_wait epoll_pwait epoll_ctl accept4 shutdown getsockopt getsockname pread64 lseek recvfrom "
        "writev splice pipe2 dup dup3 futex getpid gettimeofday time";
    return helper_confine(
        &(struct confinement){calls, by_argument, array_length(by_argument), -1, .is_unprivileged = true},
        err);
}
