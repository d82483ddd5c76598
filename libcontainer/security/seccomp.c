#include "libcontainer/security/seccomp.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <seccomp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "libcontainer/security/cache.h"
#include "specs/base/log.h"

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

static int plan_flags(const struct oci_seccomp *profile, struct seccomp_filter *filter, struct error *err)
{
    uint64_t flags = 0;
    if (names_add_flags(seccomp_flags, &profile->flags, "flags", &flags, err) < 0)
        return -1;
    filter->flags = (unsigned)flags;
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
    return 0;
}

/* The kernel ignores the data of a listener's verdict, so the error can stay there for the way back. */
static void redirect_denials(struct bpf_program *program, uint32_t from, uint32_t to)
{
    bpf_replace_verdict(program, from | EPERM, to | EPERM);
    bpf_replace_verdict(program, from | EAFNOSUPPORT, to | EAFNOSUPPORT);
}

/* One program. Either part may be NULL. */
struct recipe {
    const struct seccomp_baseline *baseline;
    const struct oci_seccomp *profile;
    bool native_only; /* a baseline gives other ABIs nothing, so the profile need not be compiled for them */
    bool config_listens;
};

static int compile_baseline(struct arena *arena, const struct recipe *recipe, struct bpf_program *program,
                            struct error *err)
{
    struct bpf_program allowlist;
    if (seccomp_compile(arena, &recipe->baseline->exceptions, true, program, err) < 0 ||
        seccomp_compile(arena, &recipe->baseline->allowlist, true, &allowlist, err) < 0)
        return error_context(err, "the seccomp baseline");
    bpf_chain(arena, program, &allowlist);

    /*
     * A process can have only one seccomp listener. If the config wants it, stop refusing new listeners. That
     * is safe because the baseline's denials then stay plain errors, which the kernel ranks above any
     * listener's answer.
     */
    if (recipe->config_listens)
        bpf_replace_verdict(program, SECCOMP_RET_ERRNO | EBUSY, SECCOMP_RET_ALLOW);
    else if (recipe->baseline->wants_listener)
        redirect_denials(program, SECCOMP_RET_ERRNO, SECCOMP_RET_USER_NOTIF);
    return 0;
}

/* Adds all of a profile that its program depends on. */
static void add_to_key(struct cache_key *key, const struct oci_seccomp *profile)
{
    cache_key_add_word(key, profile->default_action);
    cache_key_add_numbers(key, profile->default_errno_ret.is_set, profile->default_errno_ret.value);
    cache_key_add_numbers(key, profile->architectures.count, profile->syscalls.count);
    list_each (architecture, profile->architectures)
        cache_key_add_word(key, *architecture);
    list_each (rule, profile->syscalls) {
        cache_key_add_word(key, rule->action);
        cache_key_add_numbers(key, rule->errno_ret.is_set, rule->errno_ret.value);
        cache_key_add_numbers(key, rule->names.count, rule->args.count);
        list_each (name, rule->names)
            cache_key_add_word(key, *name);
        list_each (argument, rule->args) {
            cache_key_add_numbers(key, argument->index, argument->value);
            cache_key_add_numbers(key, argument->value_two, 0);
            cache_key_add_word(key, argument->op);
        }
    }
}

static struct cache_key key_of(struct arena *arena, const struct recipe *recipe)
{
    const struct seccomp_baseline *baseline = recipe->baseline;
    struct cache_key key = cache_key_new(arena, "seccomp");
    text_add_format(&key.source, "%s %s %d%d%d%d%d", AGENTRT_VERSION, seccomp_library_version(arena),
                    !baseline, !recipe->profile, recipe->native_only, recipe->config_listens,
                    baseline && baseline->wants_listener);
    if (baseline) {
        add_to_key(&key, &baseline->exceptions);
        add_to_key(&key, &baseline->allowlist);
    }
    if (recipe->profile)
        add_to_key(&key, recipe->profile);
    return key;
}

static int build(struct arena *arena, int cache, struct recipe recipe, struct bpf_program *program,
                 struct error *err)
{
    struct text cached;
    struct cache_key key = key_of(arena, &recipe);
    struct bpf_program own = *program = (struct bpf_program){0};
    if (cache_load(cache, &key, &cached)) {
        *program = (struct bpf_program){(void *)cached.bytes, cached.length / sizeof *program->items, 0};
        return 0;
    }
    if (recipe.baseline && compile_baseline(arena, &recipe, program, err) < 0)
        return -1;
    if (recipe.profile && seccomp_compile(arena, recipe.profile, recipe.native_only, &own, err) < 0)
        return error_context(err, "linux.seccomp");
    if (recipe.profile)
        bpf_chain(arena, program, &own);
    if (recipe.native_only)
        bpf_shorten(arena, program, seccomp_arch_native(), SECCOMP_RET_KILL_PROCESS);
    cache_store(cache, &key, program->items, program->count * sizeof *program->items);
    return 0;
}

int seccomp_plan(struct arena *arena, int cache, const struct seccomp_baseline *baseline,
                 const struct oci_seccomp *profile, struct seccomp_filters *filters, struct error *err)
{
    struct seccomp_filter own = {0};
    if (profile && plan_flags(profile, &own, err) < 0)
        return error_context(err, "linux.seccomp");
    if (baseline) {
        struct seccomp_filter *base = list_add(arena, filters);
        base->listener = baseline->wants_listener && !own.listener ? LISTENER_FOR_BASELINE : LISTENER_NONE;
        /*
         * Join both into one program where we can. With two filters, the kernel would prefer the profile's
         * error to the baseline's listener or ENOSYS, and the denial would go unrecorded. In one program the
         * baseline decides first, and the same calls are denied.
         */
        if (profile && only_allows_or_fails(profile) && allows_always(profile, "sendmsg")) {
            if (build(arena, cache, (struct recipe){baseline, profile, .native_only = true}, &base->program,
                      err) < 0)
                return -1;
            if (base->program.count <= BPF_MAXINSNS) {
                base->flags = own.flags;
                return 0;
            }
        }
        if (build(arena, cache, (struct recipe){baseline, NULL, true, own.listener}, &base->program, err) < 0)
            return -1;
    }
    if (profile &&
        build(arena, cache, (struct recipe){NULL, profile, .native_only = baseline}, &own.program, err) < 0)
        return -1;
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

int seccomp_load_profile(struct arena *arena, const struct oci_seccomp *profile, struct error *err)
{
    struct seccomp_filters filters = {0};
    int no_listener;
    if (seccomp_plan(arena, -1, NULL, profile, &filters, err) < 0)
        return -1;
    list_each (filter, filters)
        if (seccomp_filter_load(filter, &no_listener, err) < 0)
            return -1;
    return 0;
}
