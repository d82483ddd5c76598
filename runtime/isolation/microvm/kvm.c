/* /dev/kvm can be there, and even open, where no guest will run. */
#include "runtime/isolation/microvm/microvm.h"
#include "specs/base/fd.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <fcntl.h>
#include <linux/kvm.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define PAGE_BYTES 4096
#define RESET_PAGE 0xfffff000 /* a processor starts in its last 16 bytes */
#define TASK_STATE_PAGES 0xfffbd000
#define HALT 0xf4
#define HAS_VMX (1U << 5)
#define HAS_SVM (1U << 2)

static bool processor_can_virtualise(void)
{
    unsigned a, b, c, d;
    return (__get_cpuid(1, &a, &b, &c, &d) && c & HAS_VMX) ||
           (__get_cpuid(0x80000001, &a, &b, &c, &d) && c & HAS_SVM);
}

static int run_to_halt(int kvm, const void *page, struct error *err)
{
    struct kvm_userspace_memory_region memory = {
        .guest_phys_addr = RESET_PAGE, .memory_size = PAGE_BYTES, .userspace_addr = (uintptr_t)page};
    auto_close int machine = (int)TEMP_FAILURE_RETRY(ioctl(kvm, KVM_CREATE_VM, 0));
    if (machine < 0 || ioctl(machine, KVM_SET_TSS_ADDR, TASK_STATE_PAGES) < 0 ||
        ioctl(machine, KVM_SET_USER_MEMORY_REGION, &memory) < 0)
        return error_errno(err, "make a machine");
    struct kvm_regs registers;
    auto_close int processor = ioctl(machine, KVM_CREATE_VCPU, 0);
    if (processor < 0 || TEMP_FAILURE_RETRY(ioctl(processor, KVM_RUN, 0)) < 0 ||
        ioctl(processor, KVM_GET_REGS, &registers) < 0)
        return error_errno(err, "run a processor");
    return registers.rip == 0xfff1 ? 0 : error_set(err, "a guest did not get past its first instruction");
}

int kvm_probe(struct error *err)
{
    static _Alignas(PAGE_BYTES) uint8_t page[PAGE_BYTES];
    page[PAGE_BYTES - 16] = HALT;
    auto_close int kvm = open("/dev/kvm", O_RDWR | O_CLOEXEC);
    if (kvm < 0)
        return error_errno(err, "open /dev/kvm");
    if (run_to_halt(kvm, page, err) < 0)
        return -1;
    /* Some clouds have a KVM in software, which gets this far but cannot boot an ordinary kernel. */
    return processor_can_virtualise() ? 0 : error_set(err, "the processor has neither VT-x nor AMD-V");
}
#else
int kvm_probe(struct error *err)
{
    return error_set(err, "the host is not x86-64");
}
#endif
