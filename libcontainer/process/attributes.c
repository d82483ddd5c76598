#include "libcontainer/process/attributes.h"

#include <inttypes.h>
#include <limits.h>
#include <linux/securebits.h>
#include <sched.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "specs/base/file.h"
#include "specs/base/number.h"

/* clang-format off */
#define LIMIT(name) {"RLIMIT_" #name, RLIMIT_##name}
static const struct named_value limits[] = {
    LIMIT(AS), LIMIT(CORE), LIMIT(CPU), LIMIT(DATA), LIMIT(FSIZE), LIMIT(LOCKS), LIMIT(MEMLOCK),
    LIMIT(MSGQUEUE), LIMIT(NICE), LIMIT(NOFILE), LIMIT(NPROC), LIMIT(RSS), LIMIT(RTPRIO), LIMIT(RTTIME),
    LIMIT(SIGPENDING), LIMIT(STACK), {0},
};

/* These numbers are the kernel's ABI. Its headers for them are recent, or clash with the C library's. */
static const struct named_value scheduler_policies[] = {
    {"SCHED_OTHER", 0}, {"SCHED_FIFO", 1}, {"SCHED_RR", 2}, {"SCHED_BATCH", 3}, {"SCHED_ISO", 4},
    {"SCHED_IDLE", 5}, {"SCHED_DEADLINE", 6}, {0},
};
static const struct named_value scheduler_flags[] = {
    {"SCHED_FLAG_RESET_ON_FORK", 0x01}, {"SCHED_FLAG_RECLAIM", 0x02}, {"SCHED_FLAG_DL_OVERRUN", 0x04},
    {"SCHED_FLAG_KEEP_POLICY", 0x08}, {"SCHED_FLAG_KEEP_PARAMS", 0x10},
    {"SCHED_FLAG_UTIL_CLAMP_MIN", 0x20}, {"SCHED_FLAG_UTIL_CLAMP_MAX", 0x40}, {0},
};
static const struct named_value io_classes[] = {
    {"IOPRIO_CLASS_RT", 1 << 13}, {"IOPRIO_CLASS_BE", 2 << 13}, {"IOPRIO_CLASS_IDLE", 3 << 13}, {0},
};
const struct named_value memory_policy_modes[] = {
    {"MPOL_DEFAULT", 0}, {"MPOL_PREFERRED", 1}, {"MPOL_BIND", 2}, {"MPOL_INTERLEAVE", 3}, {"MPOL_LOCAL", 4},
    {"MPOL_PREFERRED_MANY", 5}, {"MPOL_WEIGHTED_INTERLEAVE", 6}, {0},
};
const struct named_value memory_policy_flags[] = {
    {"MPOL_F_NUMA_BALANCING", 1 << 13}, {"MPOL_F_RELATIVE_NODES", 1 << 14}, {"MPOL_F_STATIC_NODES", 1 << 15},
    {0},
};
static const struct named_value personalities[] = {{"LINUX", PER_LINUX}, {"LINUX32", PER_LINUX32}, {0}};
/* clang-format on */

#define IOPRIO_WHO_PROCESS 1
#define IOPRIO_CLASS_SHIFT 13
#define IOPRIO_CLASS_RT 1
#define PERSONALITY_QUERY 0xffffffffU

struct scheduling {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime, deadline, period;
    uint32_t util_min, util_max;
};

static int set_limit(pid_t pid, const struct oci_rlimit *wanted, bool only_raise, struct error *err)
{
    uint64_t resource;
    struct rlimit limit = {wanted->soft, wanted->hard};
    if (names_lookup(limits, wanted->type, "type", &resource, err) < 0)
        return -1;
    if (only_raise && prlimit(pid, (unsigned)resource, NULL, &limit) == 0 && limit.rlim_max >= wanted->hard)
        return 0;
    limit.rlim_max = wanted->hard;
    if (prlimit(pid, (unsigned)resource, &limit, NULL) < 0)
        return error_errno(err, "set the hard limit of %s to %" PRIu64, wanted->type, wanted->hard);
    return 0;
}

static int set_limits(pid_t pid, const struct oci_process *process, bool only_raise, struct error *err)
{
    list_each (wanted, process->rlimits)
        if (set_limit(pid, wanted, only_raise, err) < 0)
            return error_context(err, "process.rlimits[%zu]", list_index(process->rlimits, wanted));
    return 0;
}

int attributes_grant(pid_t pid, const struct oci_process *process, struct error *err)
{
    auto_arena struct arena arena = {0};
    if (process->oom_score_adj.is_set &&
        file_write(AT_FDCWD, arena_format(&arena, "/proc/%d/oom_score_adj", pid),
                   arena_format(&arena, "%" PRId64, process->oom_score_adj.value), err) < 0)
        return error_context(err, "process.oomScoreAdj");
    return set_limits(pid, process, true, err);
}

static int shed_priorities(struct error *err)
{
    int policy = sched_getscheduler(0);
    if ((policy == SCHED_FIFO || policy == SCHED_RR) &&
        sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){0}) < 0)
        return error_errno(err, "leave real-time scheduling");
    errno = 0;
    if (getpriority(PRIO_PROCESS, 0) < 0 && errno == 0 && setpriority(PRIO_PROCESS, 0, 0) < 0)
        return error_errno(err, "reset the nice value");
    if (syscall(SYS_ioprio_get, IOPRIO_WHO_PROCESS, 0) >> IOPRIO_CLASS_SHIFT == IOPRIO_CLASS_RT &&
        syscall(SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0, 0) < 0)
        return error_errno(err, "leave real-time I/O");
    return 0;
}

int attributes_shed_inherited(struct error *err)
{
    /* The kernel narrows this to the cpuset. Where it fails, the process only has fewer CPUs. */
    unsigned long every_cpu[128];
    memset(every_cpu, 0xff, sizeof every_cpu);
    syscall(SYS_sched_setaffinity, 0, sizeof every_cpu, every_cpu);

    /* These flags turn off address randomisation and the like. The rest says which `uname` to show. */
    int persona = personality(PERSONALITY_QUERY);
    if (persona > 0 && persona & ~(PER_MASK | UNAME26) &&
        personality((unsigned)persona & (PER_MASK | UNAME26)) < 0)
        return error_errno(err, "clear the personality's flags");
    /* With this one, a workload that drops root would keep its capabilities. */
    int bits = prctl(PR_GET_SECUREBITS, 0, 0, 0, 0);
    if (bits > 0 && bits & SECBIT_NO_SETUID_FIXUP &&
        prctl(PR_SET_SECUREBITS, bits & ~SECBIT_NO_SETUID_FIXUP, 0, 0, 0) < 0)
        return error_errno(err, "clear the caller's securebit no-setuid-fixup, which must not be locked");
    return shed_priorities(err);
}

void attributes_move_aside(pid_t child)
{
    cpu_set_t allowed, others;
    int ours = sched_getcpu();
    if (ours < 0 || sched_getaffinity(child, sizeof allowed, &allowed) < 0)
        return;
    others = allowed;
    CPU_CLR((size_t)ours, &others);
    if (sched_setaffinity(child, sizeof others, &others) == 0)
        sched_setaffinity(child, sizeof allowed, &allowed);
}

int attributes_set_affinity(const char *cpus, struct error *err)
{
    unsigned long mask[128];
    if (text_is_empty(cpus))
        return 0;
    if (!number_parse_set(cpus, mask, array_length(mask)))
        return error_set(err, "process.execCPUAffinity: expected CPUs such as \"0-3,7\", got \"%.80s\"",
                         cpus);
    if (syscall(SYS_sched_setaffinity, 0, sizeof mask, mask) < 0)
        return error_errno(err, "process.execCPUAffinity: use the CPUs %.80s", cpus);
    return 0;
}

static int set_scheduler(pid_t pid, const struct oci_scheduler *wanted, struct error *err)
{
    uint64_t policy;
    struct scheduling scheduling = {.size = sizeof scheduling,
                                    .nice = wanted->nice,
                                    .priority = (uint32_t)wanted->priority,
                                    .runtime = wanted->runtime,
                                    .deadline = wanted->deadline,
                                    .period = wanted->period};
    if (names_lookup(scheduler_policies, wanted->policy, "process.scheduler.policy", &policy, err) < 0 ||
        names_add_flags(scheduler_flags, &wanted->flags, "process.scheduler.flags", &scheduling.flags, err) <
            0)
        return -1;
    scheduling.policy = (uint32_t)policy;
    if (syscall(SYS_sched_setattr, pid, &scheduling, 0) < 0)
        return error_errno(err, "process.scheduler: use %s", wanted->policy);
    return 0;
}

int attributes_set_scheduling(pid_t pid, const struct oci_process *process, struct error *err)
{
    const struct oci_io_priority *io = process->io_priority;
    uint64_t class;
    if (io && names_lookup(io_classes, io->class, "process.ioPriority.class", &class, err) < 0)
        return -1;
    if (io && syscall(SYS_ioprio_set, IOPRIO_WHO_PROCESS, pid, (int)class | io->priority) < 0)
        return error_errno(err, "process.ioPriority");
    return process->scheduler ? set_scheduler(pid, process->scheduler, err) : 0;
}

static int set_memory_policy(const struct oci_memory_policy *wanted, struct error *err)
{
    uint64_t mode;
    unsigned long nodes[16] = {0};
    if (names_lookup(memory_policy_modes, wanted->mode, "linux.memoryPolicy.mode", &mode, err) < 0 ||
        names_add_flags(memory_policy_flags, &wanted->flags, "linux.memoryPolicy.flags", &mode, err) < 0)
        return -1;
    if (!text_is_empty(wanted->nodes) && !number_parse_set(wanted->nodes, nodes, array_length(nodes)))
        return error_set(err, "linux.memoryPolicy.nodes: expected nodes such as \"0-3,7\", got \"%.80s\"",
                         wanted->nodes);
    if (syscall(SYS_set_mempolicy, (int)mode, nodes, sizeof nodes * CHAR_BIT) < 0)
        return error_errno(err, "linux.memoryPolicy: use %s on this host", wanted->mode);
    return 0;
}

static int set_personality(const struct oci_personality *wanted, struct error *err)
{
    uint64_t domain;
    if (names_lookup(personalities, wanted->domain, "linux.personality.domain", &domain, err) < 0)
        return -1;
    if (wanted->flags.count)
        return error_set(err, "linux.personality.flags: the spec defines none; remove them");
    return personality(domain) < 0 ? error_errno(err, "linux.personality") : 0;
}

int attributes_apply(const struct oci_process *process, const struct oci_linux *linux, struct error *err)
{
    umask(process->user.umask.is_set ? (mode_t)process->user.umask.value : 022);
    if ((linux->memory_policy && set_memory_policy(linux->memory_policy, err) < 0) ||
        (linux->personality && set_personality(linux->personality, err) < 0))
        return -1;
    return set_limits(0, process, false, err);
}
