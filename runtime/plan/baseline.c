#include "runtime/plan/baseline.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/personality.h>
#include <sys/socket.h>
#include <termios.h>

#include "runtime/plan/harden.h"

/*
 * A call that is in neither list gets ENOSYS, so that programs fall back to an older one. That keeps out
 * clone3, whose flags a filter cannot see, and io_uring, whose operations pass no filter.
 */
static const char *const allowed[] = {
    /* Descriptors. */
    "read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 lseek _llseek close close_range "
    "dup dup2 dup3 fcntl fcntl64 ioctl flock pipe pipe2 sendfile sendfile64 splice tee vmsplice copy_file_range "
    "fsync fdatasync sync syncfs sync_file_range fadvise64 fadvise64_64 readahead fallocate cachestat",
    /* Files. */
    "open openat openat2 creat access faccessat faccessat2 stat lstat fstat newfstatat stat64 lstat64 fstat64 "
    "fstatat64 statx statfs fstatfs statfs64 fstatfs64 getdents getdents64 getcwd chdir fchdir mkdir mkdirat "
    "rmdir rename renameat renameat2 link linkat symlink symlinkat unlink unlinkat readlink readlinkat mknod "
    "mknodat chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat chown32 fchown32 lchown32 umask "
    "truncate ftruncate truncate64 ftruncate64 utime utimes futimesat utimensat utimensat_time64 getxattr "
    "lgetxattr fgetxattr setxattr lsetxattr fsetxattr listxattr llistxattr flistxattr removexattr lremovexattr "
    "fremovexattr name_to_handle_at inotify_init inotify_init1 inotify_add_watch inotify_rm_watch",
    /* Waiting. */
    "poll ppoll ppoll_time64 select _newselect pselect6 pselect6_time64 epoll_create epoll_create1 epoll_ctl "
    "epoll_wait epoll_pwait epoll_pwait2 eventfd eventfd2 futex futex_time64 futex_waitv futex_wait futex_wake "
    "futex_requeue io_setup io_destroy io_submit io_cancel io_getevents io_pgetevents pause restart_syscall",
    /* Memory. */
    "brk mmap mmap2 munmap mremap mprotect madvise mincore msync mlock mlock2 munlock mlockall munlockall "
    "remap_file_pages membarrier memfd_create mbind get_mempolicy set_mempolicy pkey_alloc pkey_free "
    "pkey_mprotect map_shadow_stack mseal cacheflush riscv_flush_icache",
    /* Processes. */
    "clone fork vfork execve execveat exit exit_group wait4 waitid waitpid getpid getppid gettid getpgid getpgrp "
    "setpgid getsid setsid set_tid_address set_robust_list get_robust_list rseq prctl arch_prctl set_tls "
    "set_thread_area get_thread_area getrlimit ugetrlimit setrlimit prlimit64 getrusage times getpriority "
    "setpriority ioprio_get ioprio_set getcpu pidfd_open sched_yield sched_getaffinity sched_setaffinity "
    "sched_getattr sched_setattr sched_getparam sched_setparam sched_getscheduler sched_setscheduler "
    "sched_get_priority_max sched_get_priority_min sched_rr_get_interval",
    /* Identity, and ways for a process to restrict itself further. */
    "getuid geteuid getgid getegid getresuid getresgid getgroups setuid setgid setreuid setregid setresuid "
    "setresgid setfsuid setfsgid setgroups getuid32 geteuid32 getgid32 getegid32 getresuid32 getresgid32 "
    "getgroups32 setuid32 setgid32 setreuid32 setregid32 setresuid32 setresgid32 setgroups32 capget capset "
    "seccomp landlock_create_ruleset landlock_add_rule landlock_restrict_self",
    /* Signals and time. */
    "kill tkill tgkill pidfd_send_signal rt_sigaction rt_sigprocmask rt_sigpending rt_sigqueueinfo "
    "rt_tgsigqueueinfo rt_sigsuspend rt_sigtimedwait rt_sigreturn sigreturn sigaltstack signalfd signalfd4 "
    "alarm getitimer setitimer time gettimeofday nanosleep clock_gettime clock_gettime64 clock_getres "
    "clock_nanosleep clock_nanosleep_time64 adjtimex clock_adjtime timer_create timer_delete timer_gettime "
    "timer_settime timer_getoverrun timerfd_create timerfd_gettime timerfd_settime",
    /* Sockets and IPC. */
    "socket socketpair bind listen accept accept4 connect shutdown getsockname getpeername getsockopt "
    "setsockopt send sendto sendmsg sendmmsg recv recvfrom recvmsg recvmmsg shmget shmat shmdt shmctl semget "
    "semop semtimedop semctl msgget msgsnd msgrcv msgctl mq_open mq_unlink mq_timedsend mq_timedreceive "
    "mq_notify mq_getsetattr",
    /* About the system. */
    "uname sysinfo getrandom riscv_hwprobe",
};

static const char denied[] =
    "keyctl add_key request_key setns mount umount umount2 fsopen fsconfig fsmount fspick open_tree move_mount "
    "mount_setattr pivot_root bpf perf_event_open userfaultfd open_by_handle_at kexec_load kexec_file_load "
    "init_module finit_module delete_module iopl ioperm modify_ldt reboot swapon swapoff acct quotactl "
    "quotactl_fd syslog settimeofday clock_settime sethostname setdomainname vhangup fanotify_init kcmp "
    "pidfd_getfd process_madvise move_pages migrate_pages";

#define SOCKET_TYPE_BITS 0xf
#define QUERY_PERSONALITY LOW_HALF

static struct oci_seccomp_rule *add_rule(struct arena *arena, struct oci_seccomp *profile, const char *names,
                                         int error)
{
    struct oci_seccomp_rule *rule = list_add(arena, &profile->syscalls);
    rule->names = strings_split(arena, names, ' ');
    rule->action = error ? "SCMP_ACT_ERRNO" : "SCMP_ACT_ALLOW";
    rule->errno_ret = (struct optional_uint){error != 0, (uint64_t)error};
    return rule;
}

static struct oci_seccomp_rule *when(struct arena *arena, struct oci_seccomp_rule *rule, uint32_t index,
                                     const char *op, uint64_t value, uint64_t value_two)
{
    *list_add(arena, &rule->args) = (struct oci_seccomp_argument){index, value, value_two, op};
    return rule;
}

static struct oci_seccomp_rule *when_set(struct arena *arena, struct oci_seccomp_rule *rule, uint32_t index,
                                         uint64_t bits)
{
    return when(arena, rule, index, "SCMP_CMP_MASKED_EQ", bits, bits);
}

static void deny_socket_families(struct arena *arena, struct oci_seccomp *exceptions)
{
    const char *calls = "socket socketpair";
    for (uint64_t family = 0; family < AF_NETLINK; family++)
        if (family != AF_UNIX && family != AF_INET && family != AF_INET6)
            when(arena, add_rule(arena, exceptions, calls, EAFNOSUPPORT), 0, "SCMP_CMP_EQ", family, 0);
    /* SOCK_PACKET is the old way to ask for a packet socket, which would send past the network's gate. */
    when(arena, when(arena, add_rule(arena, exceptions, calls, EAFNOSUPPORT), 0, "SCMP_CMP_EQ", AF_INET, 0),
         1, "SCMP_CMP_MASKED_EQ", SOCKET_TYPE_BITS, SOCK_PACKET);
    /* This also catches an allowed family with bits set above it. */
    when(arena, add_rule(arena, exceptions, calls, EAFNOSUPPORT), 0, "SCMP_CMP_GT", AF_NETLINK, 0);
}

/* A checkpoint brings its filter along, and is restored only if that equals the one that is planned today. */
static bool needs_released_rules(const struct profile *profile)
{
    return profile->checkpoint;
}

static void deny_netlink(struct arena *arena, struct oci_seccomp *exceptions, const char *op,
                         uint64_t protocol)
{
    struct oci_seccomp_rule *rule = add_rule(arena, exceptions, "socket socketpair", EAFNOSUPPORT);
    when(arena, when(arena, rule, 0, "SCMP_CMP_EQ", AF_NETLINK, 0), 2, op, protocol, 0);
}

/*
 * sudo, su and useradd try the audit socket in passing. gVisor has none, and does not say which socket a
 * filter has denied. So there its kernel gives the error, and the log stays free of those.
 */
static void restrict_netlink(struct arena *arena, const struct profile *profile,
                             struct oci_seccomp *exceptions)
{
    bool leaves_audit = profile->isolation == ISOLATION_GVISOR && !needs_released_rules(profile);
    for (uint64_t protocol = NETLINK_ROUTE + 1; leaves_audit && protocol < NETLINK_AUDIT; protocol++)
        deny_netlink(arena, exceptions, "SCMP_CMP_EQ", protocol);
    if (leaves_audit)
        deny_netlink(arena, exceptions, "SCMP_CMP_GT", NETLINK_AUDIT);
    else
        deny_netlink(arena, exceptions, "SCMP_CMP_NE", NETLINK_ROUTE);
}

static void deny_setuid_bits(struct arena *arena, struct oci_seccomp *exceptions)
{
    const uint64_t bits[] = {S_ISUID, S_ISGID}, creating[] = {O_CREAT, O_TMPFILE & ~O_DIRECTORY};
    array_each (bit, bits) {
        when_set(arena, add_rule(arena, exceptions, "chmod fchmod creat mknod", EPERM), 1, *bit);
        when_set(arena, add_rule(arena, exceptions, "fchmodat fchmodat2 mknodat", EPERM), 2, *bit);
        array_each (flag, creating) {
            when_set(arena, when_set(arena, add_rule(arena, exceptions, "open", EPERM), 1, *flag), 2, *bit);
            when_set(arena, when_set(arena, add_rule(arena, exceptions, "openat", EPERM), 2, *flag), 3, *bit);
        }
    }
    add_rule(arena, exceptions, "openat2", ENOSYS); /* its mode is out of a filter's sight */
}

static void restrict_personality(struct arena *arena, struct seccomp_baseline *baseline)
{
    const uint64_t harmless[] = {PER_LINUX, PER_LINUX32, UNAME26, UNAME26 | PER_LINUX32, QUERY_PERSONALITY};
    const uint64_t weakening[] = {ADDR_NO_RANDOMIZE, READ_IMPLIES_EXEC, MMAP_PAGE_ZERO, ADDR_COMPAT_LAYOUT};
    array_each (value, harmless)
        when(arena, add_rule(arena, &baseline->allowlist, "personality", 0), 0, "SCMP_CMP_MASKED_EQ",
             LOW_HALF, *value);
    array_each (flag, weakening)
        when(arena, add_rule(arena, &baseline->exceptions, "personality", EPERM), 0, "SCMP_CMP_MASKED_EQ",
             *flag | 1U << 31, *flag);
}

static struct oci_seccomp_rule *deny_ioctl(struct arena *arena, struct oci_seccomp *exceptions,
                                           uint64_t request)
{
    struct oci_seccomp_rule *rule = add_rule(arena, exceptions, "ioctl", EPERM);
    when(arena, rule, 1, "SCMP_CMP_MASKED_EQ", LOW_HALF, request);
    return rule;
}

/*
 * The terminal may be the operator's. TIOCSTI and TIOCLINUX inject keystrokes. Another line discipline, or
 * output that is suspended by TCOOFF, leaves it dead after the container has ended, and no key undoes that.
 */
static void protect_terminal(struct arena *arena, const struct profile *profile,
                             struct oci_seccomp *exceptions)
{
    deny_ioctl(arena, exceptions, TIOCSTI);
    deny_ioctl(arena, exceptions, TIOCLINUX);
    if (needs_released_rules(profile))
        return;
    deny_ioctl(arena, exceptions, TIOCSETD);
    when(arena, deny_ioctl(arena, exceptions, TCXONC), 2, "SCMP_CMP_MASKED_EQ", LOW_HALF, TCOOFF);
}

struct seccomp_baseline *baseline_for(struct arena *arena, const struct saved_plan *saved)
{
    struct seccomp_baseline *baseline = arena_new(arena, struct seccomp_baseline);
    struct oci_seccomp *allowlist = &baseline->allowlist, *exceptions = &baseline->exceptions;
    bool debug = profile_allows_group(&saved->profile, "debug");
    bool nested = profile_allows_group(&saved->profile, "nested");

    *allowlist = (struct oci_seccomp){"SCMP_ACT_ERRNO", .default_errno_ret = {true, ENOSYS}};
    exceptions->default_action = "SCMP_ACT_ALLOW";
    array_each (names, allowed)
        add_rule(arena, allowlist, *names, 0);
    add_rule(arena, allowlist, denied, EPERM);
    add_rule(arena, allowlist, DEBUG_CALLS, debug ? 0 : EPERM);
    add_rule(arena, allowlist, NESTED_CALLS, nested ? 0 : EPERM);
    if (debug)
        add_rule(arena, allowlist, "personality", 0);
    else
        restrict_personality(arena, baseline);

    const uint64_t namespace_flags[] = {CLONE_NEWUSER, CLONE_NEWNS,  CLONE_NEWPID,   CLONE_NEWNET,
                                        CLONE_NEWIPC,  CLONE_NEWUTS, CLONE_NEWCGROUP};
    array_each (flag, namespace_flags)
        if (!nested)
            when_set(arena, add_rule(arena, exceptions, "clone", EPERM), 0, *flag);
    protect_terminal(arena, &saved->profile, exceptions);
    when_set(arena, add_rule(arena, exceptions, "seccomp", EBUSY), 1, SECCOMP_FILTER_FLAG_NEW_LISTENER);
    deny_socket_families(arena, exceptions);
    restrict_netlink(arena, &saved->profile, exceptions);
    if (saved->forbids_setuid_bits)
        deny_setuid_bits(arena, exceptions);
    return baseline;
}

struct strings baseline_refused_calls(struct arena *arena, const struct saved_plan *saved)
{
    const struct seccomp_baseline *baseline = baseline_for(arena, saved);
    const struct oci_seccomp *parts[] = {&baseline->exceptions, &baseline->allowlist};
    struct strings names = {0};
    array_each (part, parts)
        list_each (rule, (*part)->syscalls)
            if (rule->errno_ret.value == EPERM || rule->errno_ret.value == EAFNOSUPPORT)
                list_append(arena, &names, rule->names);
    return names;
}

const char *baseline_rule(const char *call)
{
    if (text_is_one_of(call, DEBUG_CALLS " personality"))
        return RULE_SECCOMP_DEBUG;
    if (text_is_one_of(call, NESTED_CALLS " clone"))
        return RULE_SECCOMP_NESTED;
    return text_is_one_of(call, "chmod fchmod fchmodat fchmodat2 creat open openat mknod mknodat")
               ? RULE_SETUID_BITS
               : RULE_SECCOMP;
}

/*
 * Allows a group's calls in the config's own filter too. An engine's stock filter knows nothing of our
 * groups, and would still deny what the operator has allowed.
 */
static void lift(struct plan *plan, struct oci_seccomp *profile, const char *names)
{
    struct arena *arena = plan->arena;
    if (!text_is(profile->default_action, "SCMP_ACT_ERRNO"))
        return; /* a filter of the user's own, which says what they want */
    list_each (rule, profile->syscalls)
        if (text_is(rule->action, "SCMP_ACT_ALLOW") && !rule->args.count &&
            text_is(strings_join(arena, &rule->names, " "), names))
            return;
    list_each (rule, profile->syscalls)
        if (text_is_one_of(rule->action, "SCMP_ACT_ALLOW SCMP_ACT_ERRNO"))
            list_remove_if(name, &rule->names, text_is_one_of(*name, names));
    const struct oci_seccomp_rule *lifted = add_rule(arena, profile, names, 0);
    plan_change_value(plan, RULE_SECCOMP, "linux.seccomp.syscalls", &strings_shape, NULL, &lifted->names);
}

void harden_seccomp(struct plan *plan, struct oci_seccomp *profile)
{
    if (profile_allows_group(&plan->saved.profile, "debug"))
        lift(plan, profile, DEBUG_CALLS " personality");
    if (profile_allows_group(&plan->saved.profile, "nested"))
        lift(plan, profile, NESTED_CALLS " clone");
}
