#include "libcontainer/security/bpf.h"

#include <linux/seccomp.h>

static bool returns(const struct sock_filter *instruction, uint32_t verdict)
{
    return instruction->code == (BPF_RET | BPF_K) && instruction->k == verdict;
}

void bpf_append(struct arena *arena, struct bpf_program *program, const struct sock_filter *code,
                size_t length)
{
    for (size_t i = 0; i < length; i++)
        *list_add(arena, program) = code[i];
}

void bpf_chain(struct arena *arena, struct bpf_program *program, const struct bpf_program *next)
{
    list_each (instruction, *program) {
        uint32_t to_the_end = (uint32_t)(program->count - list_index(*program, instruction) - 1);
        if (returns(instruction, SECCOMP_RET_ALLOW))
            *instruction = (struct sock_filter)BPF_STMT(BPF_JMP | BPF_JA, to_the_end);
    }
    bpf_append(arena, program, next->items, next->count);
}

void bpf_replace_verdict(struct bpf_program *program, uint32_t from, uint32_t to)
{
    list_each (instruction, *program)
        if (returns(instruction, from))
            instruction->k = to;
}
