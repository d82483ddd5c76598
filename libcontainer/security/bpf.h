/* Compiled seccomp programs, and the ways in which we combine and change them. */
#pragma once

#include <linux/filter.h>

#include "specs/base/list.h"

struct bpf_program LIST_OF(struct sock_filter);

void bpf_append(struct arena *arena, struct bpf_program *program, const struct sock_filter *code,
                size_t length);
/* Wherever `program` would allow a call, `next` now decides. */
void bpf_chain(struct arena *arena, struct bpf_program *program, const struct bpf_program *next);
/* The same verdicts from fewer instructions, for a program of one architecture. If it cannot be, it stays. */
void bpf_shorten(struct arena *arena, struct bpf_program *program, uint32_t arch, uint32_t for_other_archs);
/* Verdicts are SECCOMP_RET_* values with their data. */
void bpf_replace_verdict(struct bpf_program *program, uint32_t from, uint32_t to);
