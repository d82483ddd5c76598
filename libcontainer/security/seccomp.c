#include "libcontainer/security/seccomp.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "libcontainer/base/log.h"

#define FLAG_WAIT_KILLABLE_RECV (1U << 5) /* Linux 5.19 */

const struct named_value seccomp_flags[] = {
    {"SECCOMP_FILTER_FLAG_TSYNC", 0}, /* there is only one thread */
    {"SECCOMP_FILTER_FLAG_LOG", SECCOMP_FILTER_FLAG_LOG},
    {"SECCOMP_FILTER_FLAG_SPEC_ALLOW", SECCOMP_FILTER_FLAG_SPEC_ALLOW},
    {"SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV", FLAG_WAIT_KILLABLE_RECV},
    {0},
};

static bool allows_always(const struct oci_seccomp *profile, const char *name)
{
    bool allowed = text_is(profile->default_action, "SCMP_ACT_ALLOW");
    list_each (rule, profile->syscalls) {
        if (!strings_contain(&rule->names, name))
            continue;
        if (!text_is(rule->action, "SCMP_ACT_ALLOW"))
            return false;
        allowed = allowed || rule->args.count == 0;
    }
    return allowed;
}

/* Whether no verdict of the profile is stricter than an error, and so could be lost behind the baseline's. */
static bool only_allows_or_fails(const struct oci_seccomp *profile)
{
    const char *mild = "SCMP_ACT_ALLOW SCMP_ACT_ERRNO SCMP_ACT_LOG";
    list_each (rule, profile->syscalls)
        if (!text_is_one_of(rule->action, mild))
            return false;
    return text_is_one_of(profile->default_action, mild);
}

static int plan_profile(struct arena *arena, int cache, const struct oci_seccomp *profile, bool native_only,
                        struct seccomp_filter *filter, struct error *err)
{
    list_each (name, profile->flags) {
        uint64_t flag;
        if (names_lookup(seccomp_flags, *name, "flags", &flag, err) < 0)
            return -1;
        filter->flags |= (unsigned)flag;
    }
    list_each (rule, profile->syscalls)
        if (text_is(rule->action, "SCMP_ACT_NOTIFY"))
            filter->listener = LISTENER_FOR_CONFIG;
    if (!filter->listener)
        filter->flags &= ~FLAG_WAIT_KILLABLE_RECV;
    else if (text_is_empty(profile->listener_path))
        return error_set(err, "listenerPath: missing, but SCMP_ACT_NOTIFY needs it");
    else if (!allows_always(profile, "sendmsg"))
        return error_set(
            err, "syscalls: with SCMP_ACT_NOTIFY, sendmsg must be allowed, to hand the listener over");
    return seccomp_compile_cached(arena, cache, profile, native_only, &filter->program, err);
}

/* The kernel ignores the data of a listener's verdict, so the error can stay there for the way back. */
static void redirect_denials(struct bpf_program *program, uint32_t from, uint32_t to)
{
    bpf_replace_verdict(program, from | EPERM, to | EPERM);
    bpf_replace_verdict(program, from | EAFNOSUPPORT, to | EAFNOSUPPORT);
}

static int plan_baseline(struct arena *arena, int cache, const struct seccomp_baseline *baseline,
                         bool config_listens, struct seccomp_filter *filter, struct error *err)
{
    struct bpf_program allowlist;
    if (seccomp_compile_cached(arena, cache, &baseline->exceptions, true, &filter->program, err) < 0 ||
        seccomp_compile_cached(arena, cache, &baseline->allowlist, true, &allowlist, err) < 0)
        return -1;
    bpf_chain(arena, &filter->program, &allowlist);

    /* A process has one listener at most. Then our errors stay errors, which outrank any listener. */
    if (config_listens) {
        bpf_replace_verdict(&filter->program, SECCOMP_RET_ERRNO | EBUSY, SECCOMP_RET_ALLOW);
    } else if (baseline->wants_listener) {
        redirect_denials(&filter->program, SECCOMP_RET_ERRNO, SECCOMP_RET_USER_NOTIF);
        filter->listener = LISTENER_FOR_BASELINE;
    }
    return 0;
}

int seccomp_plan(struct arena *arena, int cache, const struct seccomp_baseline *baseline,
                 const struct oci_seccomp *profile, struct seccomp_filters *filters, struct error *err)
{
    /* A baseline gives other ABIs nothing, so the profile need not be compiled for them. */
    struct seccomp_filter own = {0};
    if (profile && plan_profile(arena, cache, profile, baseline != NULL, &own, err) < 0)
        return error_context(err, "linux.seccomp");

    if (baseline) {
        struct seccomp_filter *base = list_add(arena, filters);
        if (plan_baseline(arena, cache, baseline, own.listener, base, err) < 0)
            return error_context(err, "the seccomp baseline");
        /*
         * Of two filters the kernel takes the profile's error over the baseline's listener or ENOSYS.
         * As one program, the baseline speaks first, and the same calls are denied.
         */
        if (profile && only_allows_or_fails(profile) && allows_always(profile, "sendmsg") &&
            base->program.count + own.program.count <= BPF_MAXINSNS) {
            bpf_chain(arena, &base->program, &own.program);
            base->flags = own.flags;
            return 0;
        }
    }
    if (profile)
        *list_add(arena, filters) = own;
    return 0;
}

int seccomp_filter_load(const struct seccomp_filter *filter, int *listener, struct error *err)
{
    struct sock_fprog program = {(unsigned short)filter->program.count, filter->program.items};
    unsigned long flags = filter->flags | (filter->listener ? SECCOMP_FILTER_FLAG_NEW_LISTENER : 0);
    long result = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);
    if (result < 0 && errno == EBUSY && filter->listener == LISTENER_FOR_BASELINE) {
        log_warning(
            "denied system calls are not recorded: a container around this one has the seccomp listener");
        struct seccomp_filter plain = {filter->program, filter->flags, LISTENER_NONE};
        redirect_denials(&plain.program, SECCOMP_RET_USER_NOTIF, SECCOMP_RET_ERRNO);
        return seccomp_filter_load(&plain, listener, err);
    }
    *listener = filter->listener ? (int)result : -1;
    return result < 0 ? error_errno(err, "load a filter of %zu instructions", filter->program.count) : 0;
}
