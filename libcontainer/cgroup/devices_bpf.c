/* The device filter of cgroup v2: an eBPF program that decides as the v1 controller does. */
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "libcontainer/cgroup/devices.h"
#include "specs/base/fd.h"

enum {
    VERDICT = BPF_REG_0,
    REQUEST = BPF_REG_1, /* points to a struct bpf_cgroup_dev_ctx */
    SCRATCH = BPF_REG_2,
};

struct program {
    struct arena *arena;
    struct LIST_OF(struct bpf_insn) code;
};

static void emit(struct program *program, uint8_t operation, uint8_t target, uint32_t constant)
{
    *list_add(program->arena, &program->code) =
        (struct bpf_insn){.code = operation, .dst_reg = target & 0xfU, .imm = (int32_t)constant};
}

/* Leaves the rule if `field & mask` compares with `value` as `jump` says. end_rule fills in the distance. */
static void leave_if(struct program *program, size_t field, uint32_t mask, uint8_t jump, uint32_t value)
{
    *list_add(program->arena, &program->code) = (struct bpf_insn){
        .code = BPF_LDX | BPF_MEM | BPF_W, .dst_reg = SCRATCH, .src_reg = REQUEST, .off = (int16_t)field};
    if (mask != UINT32_MAX)
        emit(program, BPF_ALU | BPF_AND | BPF_K, SCRATCH, mask);
    emit(program, BPF_JMP32 | jump | BPF_K, SCRATCH, value);
}

static void end_rule(struct program *program, size_t start, bool allow)
{
    emit(program, BPF_ALU64 | BPF_MOV | BPF_K, VERDICT, allow);
    emit(program, BPF_JMP | BPF_EXIT, 0, 0);
    for (size_t i = start; i < program->code.count; i++)
        if (BPF_CLASS(program->code.items[i].code) == BPF_JMP32)
            program->code.items[i].off = (int16_t)(program->code.count - i - 1);
}

static void add_exception(struct program *program, const struct device_range *range, bool allow)
{
    /* The type is the low half of this field, and the access the high half. */
    const size_t kind = offsetof(struct bpf_cgroup_dev_ctx, access_type);
    size_t start = program->code.count;
    /* To allow, the rule must hold all that is asked for. To deny, any part is enough. */
    uint32_t type = range->type == 'b' ? BPF_DEVCG_DEV_BLOCK : BPF_DEVCG_DEV_CHAR;
    leave_if(program, kind, 0xffff | (allow ? ~range->access << 16 : 0), BPF_JNE, type);
    if (!allow)
        leave_if(program, kind, range->access << 16, BPF_JEQ, 0);
    if (range->major != DEVICE_ANY)
        leave_if(program, offsetof(struct bpf_cgroup_dev_ctx, major), UINT32_MAX, BPF_JNE,
                 (uint32_t)range->major);
    if (range->minor != DEVICE_ANY)
        leave_if(program, offsetof(struct bpf_cgroup_dev_ctx, minor), UINT32_MAX, BPF_JNE,
                 (uint32_t)range->minor);
    end_rule(program, start, allow);
}

int device_filter_attach(const char *folder, const struct device_filter *filter, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct program program = {.arena = &arena};
    list_each (exception, filter->exceptions)
        add_exception(&program, exception, !filter->allows_by_default);
    end_rule(&program, program.code.count, filter->allows_by_default);

    /* From the arena, because the kernel wants every byte of the union that is not used to be 0. */
    union bpf_attr *load = arena_new(&arena, union bpf_attr);
    load->prog_type = BPF_PROG_TYPE_CGROUP_DEVICE;
    load->insns = (uintptr_t)program.code.items;
    load->insn_cnt = (uint32_t)program.code.count;
    load->license = (uintptr_t) "Apache-2.0";
    auto_close int loaded = (int)syscall(SYS_bpf, BPF_PROG_LOAD, load, sizeof *load);
    if (loaded < 0)
        return error_errno(err, "load the eBPF device filter");

    auto_close int target = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (target < 0)
        return error_errno(err, "open %s", folder);
    /* Groups below may add filters of their own, and an access must then pass all of them. */
    union bpf_attr *attach = arena_new(&arena, union bpf_attr);
    attach->attach_type = BPF_CGROUP_DEVICE;
    attach->attach_flags = BPF_F_ALLOW_MULTI;
    attach->attach_bpf_fd = (uint32_t)loaded;
    attach->target_fd = (uint32_t)target;
    if (syscall(SYS_bpf, BPF_PROG_ATTACH, attach, sizeof *attach) < 0)
        return error_errno(err, "attach the eBPF device filter to %s", folder);
    return 0;
}
