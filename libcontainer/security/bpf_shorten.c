/*
 * The kernel takes a microsecond to load each instruction, and chained filters search for a call's number
 * once each. This follows the program for every range of numbers, and keeps only what depends on the
 * arguments.
 */
#include <linux/seccomp.h>
#include <stddef.h>
#include <string.h>

#include "libcontainer/security/bpf.h"

#define LOAD (BPF_LD | BPF_W | BPF_ABS)
#define NUMBER_AT offsetof(struct seccomp_data, nr)
#define ARCH_AT offsetof(struct seccomp_data, arch)
#define LONGEST_JUMP 255

struct range {
    uint32_t first, last;
    struct bpf_program code;
};

struct walk {
    struct arena *arena;
    const struct bpf_program *program;
    uint32_t arch;
    struct range range; /* narrowed until all its numbers take the same way */
    bool has_failed;    /* on something that libseccomp does not emit */
};

static bool is_test(struct sock_filter op)
{
    return op.code == (BPF_JMP | BPF_JEQ | BPF_K) || op.code == (BPF_JMP | BPF_JGE | BPF_K) ||
           op.code == (BPF_JMP | BPF_JGT | BPF_K);
}

/* From `at`, to the next instruction whose effect is not known beforehand. */
static size_t follow(struct walk *walk, size_t at)
{
    const uint32_t *known = NULL;
    for (; at < walk->program->count; at++) {
        struct sock_filter op = walk->program->items[at];
        if (op.code == LOAD && (op.k == NUMBER_AT || op.k == ARCH_AT)) {
            known = op.k == NUMBER_AT ? &walk->range.first : &walk->arch;
        } else if (op.code == (BPF_JMP | BPF_JA)) {
            at += op.k;
        } else if (known && is_test(op)) {
            if (known != &walk->arch && op.k >= *known && op.k <= walk->range.last)
                walk->range.last = op.k - (op.k > *known);
            bool holds =
                *known == op.k ? BPF_OP(op.code) != BPF_JGT : *known > op.k && BPF_OP(op.code) != BPF_JEQ;
            at += holds ? op.jt : op.jf;
        } else {
            walk->has_failed |= known && op.code != LOAD && op.code != (BPF_RET | BPF_K);
            return at;
        }
    }
    walk->has_failed = true;
    return walk->program->count - 1;
}

struct kept {
    size_t at, next[2];
};

struct kept_list LIST_OF(struct kept);

/* Its index, in the program's order. Jumps only lead forward, so adding one moves none that is done. */
static size_t keep(struct arena *arena, struct kept_list *kept, size_t at)
{
    size_t index = 0;
    while (index < kept->count && kept->items[index].at < at)
        index++;
    if (index == kept->count || kept->items[index].at != at)
        list_insert(arena, kept, index)->at = at;
    return index;
}

static void specialise(struct walk *walk)
{
    struct kept_list kept = {0};
    keep(walk->arena, &kept, follow(walk, 0));
    for (size_t i = 0; i < kept.count && !walk->has_failed; i++) {
        size_t at = kept.items[i].at;
        struct sock_filter op = walk->program->items[at];
        for (int way = 0; way < 2 && BPF_CLASS(op.code) != BPF_RET; way++) {
            size_t next = follow(walk, at + 1 + (way ? op.jt : op.jf));
            keep(walk->arena, &kept, kept.items[i].next[way] = next);
        }
    }
    for (size_t i = 0; i < kept.count && !walk->has_failed; i++) {
        struct sock_filter op = walk->program->items[kept.items[i].at];
        for (int way = 0; way < 2 && BPF_CLASS(op.code) != BPF_RET; way++) {
            size_t skipped = keep(walk->arena, &kept, kept.items[i].next[way]) - i - 1;
            walk->has_failed |= skipped > (BPF_CLASS(op.code) == BPF_JMP ? LONGEST_JUMP : 0);
            *(way ? &op.jt : &op.jf) = (uint8_t)skipped;
        }
        *list_add(walk->arena, &walk->range.code) = op;
    }
}

static void add_search(struct arena *arena, struct bpf_program *out, const struct range *ranges, size_t count)
{
    if (count == 1) {
        bpf_append(arena, out, ranges->code.items, ranges->code.count);
        return;
    }
    size_t test = out->count, half = count / 2;
    list_add(arena, out);
    add_search(arena, out, ranges, half);
    uint32_t lower = (uint32_t)(out->count - test - 1);
    bool is_far = lower > LONGEST_JUMP;
    if (is_far)
        *list_insert(arena, out, test + 1) = (struct sock_filter)BPF_STMT(BPF_JMP | BPF_JA, lower);
    out->items[test] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, ranges[half].first,
                                                    is_far ? 0 : (uint8_t)lower, is_far);
    add_search(arena, out, ranges + half, count - half);
}

static bool is_same(const struct bpf_program *a, const struct bpf_program *b)
{
    return a->count == b->count && a->items && b->items &&
           memcmp(a->items, b->items, a->count * sizeof *a->items) == 0;
}

void bpf_shorten(struct arena *arena, struct bpf_program *program, uint32_t arch, uint32_t for_other_archs)
{
    auto_arena struct arena scratch = {0};
    struct LIST_OF(struct range) ranges = {0};
    for (uint64_t first = 0; first <= UINT32_MAX;) {
        auto_arena struct arena of_range = {0};
        struct walk walk = {&of_range, program, arch, .range = {(uint32_t)first, .last = UINT32_MAX}};
        specialise(&walk);
        if (walk.has_failed)
            return;
        if (!ranges.count || !is_same(&ranges.items[ranges.count - 1].code, &walk.range.code)) {
            struct range *range = list_add(&scratch, &ranges);
            range->first = walk.range.first;
            bpf_append(&scratch, &range->code, walk.range.code.items, walk.range.code.count);
        }
        first = (uint64_t)walk.range.last + 1;
    }
    const struct sock_filter start[] = {
        BPF_STMT(LOAD, ARCH_AT), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, arch, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, for_other_archs), BPF_STMT(LOAD, NUMBER_AT)};
    struct bpf_program shorter = {0};
    bpf_append(arena, &shorter, start, array_length(start));
    add_search(arena, &shorter, ranges.items, ranges.count);
    if (shorter.count < program->count)
        *program = shorter;
}
