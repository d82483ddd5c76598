/* What the supervisor and its timer keep: their descriptors, and with a time limit the right to end init. */
#include <errno.h>
#include <linux/capability.h>
#include <linux/seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "libcontainer/base/fd.h"
#include "libcontainer/base/file.h"
#include "libcontainer/ns/user.h"
#include "libcontainer/security/credentials.h"
#include "libcontainer/security/landlock.h"
#include "libcontainer/security/seccomp.h"
#include "runtime/supervisor/supervisor.h"

/* Above the ranges that login.defs, systemd and we hand out. */
#define SUPERVISOR_ID 0x7fff0100U
/* For a user namespace with the usual 65536 ids, as under rootless Podman. */
#define LOW_SUPERVISOR_ID 65532U
#define LOW_HALF UINT64_C(0xffffffff)

static int give_up_privilege(const struct supervisor *supervisor, struct error *err)
{
    struct oci_user own = {.uid = geteuid(), .gid = getegid()};
    struct capability_sets sets = {0};
    if (own.uid != 0)
        return credentials_switch(&own, &sets, err);

    sets.permitted = sets.effective = supervisor->time_limit ? UINT64_C(1) << CAP_KILL : 0;
    bool is_host_root = user_namespace_is_initial();
    if (credentials_drop_bounding_set(&sets, err) < 0)
        return -1;
    const uint32_t candidates[] = {SUPERVISOR_ID, LOW_SUPERVISOR_ID};
    array_each (candidate, candidates) {
        uint32_t id = *candidate + (*candidate == supervisor->workload_uid);
        if (credentials_switch(&(struct oci_user){.uid = id, .gid = id}, &sets, err) == 0)
            return 0;
    }
    /* The root of a namespace with no other ids is an ordinary user. */
    return is_host_root ? -1 : credentials_switch(&own, &sets, err);
}

static struct oci_seccomp_rule *add_rule(struct arena *arena, struct oci_seccomp *profile, const char *action,
                                         const char *names)
{
    struct oci_seccomp_rule *rule = list_add(arena, &profile->syscalls);
    *rule = (struct oci_seccomp_rule){.names = strings_split(arena, names, ' '), .action = action};
    return rule;
}

static struct seccomp_baseline plan_filter(const struct supervisor *supervisor)
{
    struct arena *arena = supervisor->runtime.arena;
    struct seccomp_baseline filter = {.exceptions.default_action = "SCMP_ACT_ALLOW",
                                      .allowlist.default_action = "SCMP_ACT_ERRNO"};
    add_rule(arena, &filter.allowlist, "SCMP_ACT_ALLOW",
             "poll ppoll read pread64 recvmsg write sendto close fstat newfstatat brk munmap getrandom "
             "clock_gettime clock_nanosleep restart_syscall wait4 exit_group");
    if (supervisor->kill_switch.members >= 0)
        add_rule(arena, &filter.allowlist, "SCMP_ACT_ALLOW", "kill");

    const struct {
        bool is_allowed;
        const char *name;
        uint32_t index;
        uint64_t mask, value;
    } by_argument[] = {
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
    array_each (entry, by_argument) {
        struct oci_seccomp_rule *rule =
            entry->is_allowed ? add_rule(arena, &filter.allowlist, "SCMP_ACT_ALLOW", entry->name)
                              : add_rule(arena, &filter.exceptions, "SCMP_ACT_ERRNO", entry->name);
        *list_add(arena, &rule->args) =
            (struct oci_seccomp_argument){entry->index, entry->mask, entry->value, "SCMP_CMP_MASKED_EQ"};
    }
    return filter;
}

int supervisor_confine(struct supervisor *supervisor, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct seccomp_baseline filter = plan_filter(supervisor);
    struct seccomp_filters filters = {0};
    auto_close int cache = container_open_cache(&supervisor->runtime);
    if (seccomp_plan(&arena, cache, &filter, NULL, &filters, err) < 0 ||
        give_up_privilege(supervisor, err) < 0)
        return -1;
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return error_errno(err, "forbid new privileges");
    if (landlock_version() > 0 && landlock_restrict_to_reading(supervisor->proc, err) < 0)
        return -1;
    int no_listener;
    return seccomp_filter_load(&filters.items[0], &no_listener, err);
}
