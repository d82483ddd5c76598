/* What the supervisor and its timer keep: their descriptors, and with a time limit the right to end init. */
#include <linux/capability.h>
#include <linux/seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "runtime/supervisor/helper_process.h"
#include "runtime/supervisor/supervisor.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"

#define CALLS                                                                                                \
    "poll ppoll read pread64 recvfrom recvmsg write sendto close fstat newfstatat brk munmap getrandom "     \
    "clock_gettime clock_nanosleep restart_syscall wait4 exit_group"

int supervisor_confine(struct supervisor *supervisor, struct error *err)
{
    const struct argument_rule by_argument[] = {
        {true, "mmap", 2, PROT_EXEC, 0},
        {true, "openat", 2, LOW_HALF, O_RDONLY | O_CLOEXEC},
        {true, "ioctl", 1, LOW_HALF, SECCOMP_IOCTL_NOTIF_RECV},
        {true, "ioctl", 1, LOW_HALF, SECCOMP_IOCTL_NOTIF_SEND},
        {true, "ioctl", 1, LOW_HALF, SECCOMP_IOCTL_NOTIF_SET_FLAGS},
        {true, "ftruncate", 0, LOW_HALF, (uint32_t)supervisor->audit.fds[AUDIT_RECENT]},
        {true, "pidfd_send_signal", 0, LOW_HALF, SUPERVISOR_INIT},
        /* Or that number could come to stand for another process. */
        {false, "close", 0, LOW_HALF, SUPERVISOR_INIT},
    };
    auto_close int cache = container_open_cache(&supervisor->runtime);
    struct confinement confinement = {
        .workload_uid = supervisor->workload_uid,
        .capabilities = supervisor->time_limit && geteuid() == 0 ? UINT64_C(1) << CAP_KILL : 0,
        .calls = supervisor->kill_switch.members >= 0 ? CALLS " kill" : CALLS,
        .by_argument = by_argument,
        .argument_rules = array_length(by_argument),
        .readable = supervisor->proc,
        .cache = cache,
    };
    return helper_confine(&confinement, err);
}
