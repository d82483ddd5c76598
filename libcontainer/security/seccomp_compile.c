#include "libcontainer/security/seccomp_compile.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <unistd.h>

#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/log.h"

const struct named_value seccomp_actions[] = {
    {"SCMP_ACT_ALLOW", SCMP_ACT_ALLOW},
    {"SCMP_ACT_ERRNO", SCMP_ACT_ERRNO(0)},
    {"SCMP_ACT_KILL", SCMP_ACT_KILL},
    {"SCMP_ACT_KILL_PROCESS", SCMP_ACT_KILL_PROCESS},
    {"SCMP_ACT_KILL_THREAD", SCMP_ACT_KILL_THREAD},
    {"SCMP_ACT_LOG", SCMP_ACT_LOG},
    {"SCMP_ACT_NOTIFY", SCMP_ACT_NOTIFY},
    {"SCMP_ACT_TRACE", SCMP_ACT_TRACE(0)},
    {"SCMP_ACT_TRAP", SCMP_ACT_TRAP},
    {0},
};

const struct named_value seccomp_operators[] = {
    {"SCMP_CMP_EQ", SCMP_CMP_EQ},
    {"SCMP_CMP_NE", SCMP_CMP_NE},
    {"SCMP_CMP_LT", SCMP_CMP_LT},
    {"SCMP_CMP_LE", SCMP_CMP_LE},
    {"SCMP_CMP_GT", SCMP_CMP_GT},
    {"SCMP_CMP_GE", SCMP_CMP_GE},
    {"SCMP_CMP_MASKED_EQ", SCMP_CMP_MASKED_EQ},
    {0},
};

/* clang-format off */
#define ARCHITECTURE(name) {"SCMP_ARCH_" #name, SCMP_ARCH_##name}
const struct named_value seccomp_architectures[] = {
    ARCHITECTURE(X86), ARCHITECTURE(X86_64), ARCHITECTURE(X32), ARCHITECTURE(ARM), ARCHITECTURE(AARCH64),
    ARCHITECTURE(MIPS), ARCHITECTURE(MIPS64), ARCHITECTURE(MIPS64N32), ARCHITECTURE(MIPSEL),
    ARCHITECTURE(MIPSEL64), ARCHITECTURE(MIPSEL64N32), ARCHITECTURE(PPC), ARCHITECTURE(PPC64),
    ARCHITECTURE(PPC64LE), ARCHITECTURE(S390), ARCHITECTURE(S390X), ARCHITECTURE(PARISC),
    ARCHITECTURE(PARISC64), ARCHITECTURE(RISCV64), {0},
};
/* clang-format on */

/* Numbers from here up are not part of the running count: arm's private calls, and the x32 ABI. */
#define FIRST_SPECIAL_NUMBER 0xf0000

static void release_filter(scmp_filter_ctx *filter)
{
    seccomp_release(*filter);
}

static int resolve_action(const char *name, struct optional_uint errno_ret, const char *member,
                          uint32_t *action, struct error *err)
{
    uint64_t value;
    if (names_lookup(seccomp_actions, name, member, &value, err) < 0)
        return -1;
    if (value == SCMP_ACT_ERRNO(0) || value == SCMP_ACT_TRACE(0))
        value |= errno_ret.is_set ? errno_ret.value : EPERM;
    *action = (uint32_t)value;
    return 0;
}

static int add_rule(scmp_filter_ctx filter, const struct oci_seccomp_rule *rule, uint32_t default_action,
                    struct error *err)
{
    auto_arena struct arena arena = {0};
    uint32_t action;
    if (resolve_action(rule->action, rule->errno_ret, "action", &action, err) < 0)
        return -1;

    struct scmp_arg_cmp *conditions = arena_alloc(&arena, rule->args.count, sizeof *conditions);
    unsigned count = 0, used_arguments = 0;
    bool alternatives = false; /* two conditions on one argument mean either, as under runc */
    list_each (argument, rule->args) {
        uint64_t comparison;
        if (names_lookup(seccomp_operators, argument->op, "args: op", &comparison, err) < 0)
            return -1;
        conditions[count++] = (struct scmp_arg_cmp){argument->index, (enum scmp_compare)comparison,
                                                    argument->value, argument->value_two};
        alternatives = alternatives || used_arguments & 1U << argument->index;
        used_arguments |= 1U << argument->index;
    }

    list_each (name, rule->names) {
        int number = seccomp_syscall_resolve_name(*name), result = 0;
        if (number == __NR_SCMP_ERROR)
            log_debug("seccomp: skipping \"%.80s\", which libseccomp does not know", *name);
        if (number == __NR_SCMP_ERROR || action == default_action)
            continue;
        for (unsigned i = 0; result == 0 && i < (alternatives ? count : 1); i++)
            result = seccomp_rule_add_array(filter, action, number, alternatives ? 1 : count, conditions + i);
        if (result < 0)
            return error_code(err, -result, "the rule for %s conflicts with an earlier one", *name);
    }
    return 0;
}

/* A call newer than any that the profile names gets ENOSYS, so that the C library falls back. */
static void add_enosys_prelude(struct arena *arena, const struct oci_seccomp *profile, uint32_t architecture,
                               struct bpf_program *program)
{
    int newest = -1;
    list_each (rule, profile->syscalls) {
        list_each (name, rule->names) {
            int number = seccomp_syscall_resolve_name_arch(architecture, *name);
            if (number > newest && number < FIRST_SPECIAL_NUMBER)
                newest = number;
        }
    }
    const struct sock_filter prelude[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, architecture, 0, 4),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, (uint32_t)newest, 0, 2),
        BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, FIRST_SPECIAL_NUMBER, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
    };
    if (newest >= 0)
        bpf_append(arena, program, prelude, array_length(prelude));
}

static int export_program(struct arena *arena, scmp_filter_ctx filter, struct bpf_program *program,
                          struct error *err)
{
    struct text code;
    auto_close int memory = memfd_create("seccomp", MFD_CLOEXEC);
    int result = memory < 0 ? -errno : seccomp_export_bpf(filter, memory);
    if (result < 0 || lseek(memory, 0, SEEK_SET) < 0)
        return error_code(err, result < 0 ? -result : errno, "compile");
    if (file_read_fd(arena, memory, BPF_MAXINSNS * sizeof(struct sock_filter), &code, err) < 0)
        return error_context(err, "the compiled filter is too long for the kernel");
    bpf_append(arena, program, (const void *)code.bytes, code.length / sizeof(struct sock_filter));
    return 0;
}

int seccomp_compile(struct arena *arena, const struct oci_seccomp *profile, bool native_only,
                    struct bpf_program *program, struct error *err)
{
    uint32_t default_action;
    if (resolve_action(profile->default_action, profile->default_errno_ret, "defaultAction", &default_action,
                       err) < 0)
        return -1;
    if (default_action == SCMP_ACT_NOTIFY)
        return error_set(err, "defaultAction: SCMP_ACT_NOTIFY would stop the runtime itself; name the calls");
    __attribute__((cleanup(release_filter))) scmp_filter_ctx filter = seccomp_init(default_action);
    if (!filter || seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS) < 0)
        return error_set(err, "defaultAction: this kernel does not support %s", profile->default_action);
    /*
     * Ask for a binary tree, which the kernel loads ten times faster than a list. Only for a long profile:
     * libseccomp 2.5 fails to build an empty tree.
     */
    if (profile->syscalls.count && profile->syscalls.items[0].names.count > 16)
        ignore_result(seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, 2));

    *program = (struct bpf_program){0};
    bool denies_by_default = default_action != SCMP_ACT_ALLOW && default_action != SCMP_ACT_LOG &&
                             (default_action & SECCOMP_RET_ACTION_FULL) != SCMP_ACT_TRACE(0) &&
                             default_action != SCMP_ACT_ERRNO(ENOSYS);
    if (denies_by_default)
        add_enosys_prelude(arena, profile, seccomp_arch_native(), program);
    list_each (name, profile->architectures) {
        uint64_t architecture;
        if (names_lookup(seccomp_architectures, *name, "architectures", &architecture, err) < 0)
            return -1;
        int result = native_only ? -EEXIST : seccomp_arch_add(filter, (uint32_t)architecture);
        /* EDOM is for the other byte order, whose programs this kernel cannot run. */
        if (result < 0 && result != -EEXIST && result != -EDOM)
            return error_code(err, -result, "architectures: add %s", *name);
        if (result == 0 && denies_by_default)
            add_enosys_prelude(arena, profile, (uint32_t)architecture, program);
    }
    list_each (rule, profile->syscalls)
        if (add_rule(filter, rule, default_action, err) < 0)
            return error_context(err, "syscalls[%zu]", list_index(profile->syscalls, rule));
    return export_program(arena, filter, program, err);
}

const char *seccomp_library_version(struct arena *arena)
{
    const struct scmp_version *version = seccomp_version();
    return arena_format(arena, "%u.%u.%u", version->major, version->minor, version->micro);
}
