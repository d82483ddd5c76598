#include <fcntl.h>
#include <linux/seccomp.h>
#include <seccomp.h>

#include "libcontainer/security/seccomp_compile.h"
#include "runtime/plan/baseline.h"
#include "unit.h"

static uint32_t interpret(const struct bpf_program *program, const struct seccomp_data *call)
{
    uint32_t value = 0;
    for (size_t at = 0;; at++) {
        assert_true(at < program->count);
        struct sock_filter op = program->items[at];
        if (BPF_CLASS(op.code) == BPF_RET)
            return op.k;
        if (BPF_CLASS(op.code) == BPF_LD)
            memcpy(&value, (const char *)call + op.k, sizeof value);
        else if (BPF_CLASS(op.code) == BPF_ALU)
            value &= op.k;
        else if (BPF_OP(op.code) == BPF_JA)
            at += op.k;
        else if (value == op.k)
            at += BPF_OP(op.code) == BPF_JGT ? op.jf : op.jt;
        else
            at += value > op.k && BPF_OP(op.code) != BPF_JEQ ? op.jt : op.jf;
    }
}

/* Mostly a value that the program compares with, or one beside it. */
static uint64_t telling_argument(const struct bpf_program *program, uint64_t *random)
{
    *random = *random * 6364136223846793005U + 1442695040888963407U;
    uint64_t bits = *random >> 24, value = program->items[(bits >> 8) % program->count].k;
    return bits & 3 ? value + ((bits & 3) == 1) : bits & 4 ? (bits >> 8) % 32 : value | (bits & 8) << 29;
}

TEST(a_shortened_filter_gives_the_same_verdicts)
{
    struct oci_config docker = {0};
    struct seccomp_baseline *baseline =
        baseline_for(arena, &(struct saved_plan){.forbids_setuid_bits = true});
    assert_ok(shape_load(arena, &oci_config_shape, AT_FDCWD,
                         SOURCE_ROOT "/tests/fixtures/engines/docker-default.json", &docker, err));
    const struct oci_seccomp *parts[] = {&baseline->exceptions, &baseline->allowlist, docker.linux.seccomp};
    struct bpf_program chained = {0};
    uint64_t random = 1;
    array_each (part, parts) {
        struct bpf_program next, shorter;
        assert_ok(seccomp_compile(arena, *part, true, &next, err));
        bpf_chain(arena, &chained, &next);
        shorter = chained;
        bpf_shorten(arena, &shorter, seccomp_arch_native(), SECCOMP_RET_KILL_PROCESS);
        assert_true(part == parts || shorter.count < chained.count * 3 / 4);
        for (int number = -3; number < 600; number++) {
            for (int round = 0; round < 1000; round++) {
                struct seccomp_data call = {round == 1 ? number ^ 0x40000000 : number,
                                            .arch = round ? seccomp_arch_native() : SCMP_ARCH_S390};
                for (int i = 0; i < 4; i++)
                    call.args[i] = telling_argument(&shorter, &random);
                assert_int_equal(interpret(&shorter, &call), interpret(&chained, &call));
            }
        }
    }
}
