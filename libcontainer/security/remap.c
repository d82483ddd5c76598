/*
 * The kernel lets a process change what /proc/self/exe leads to, as CRIU does, but only once nothing is
 * mapped through the old path. So each of the program's segments is first replaced, in place, by the same
 * bytes.
 */
#include "libcontainer/security/remap.h"

#include <link.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "libcontainer/process/pidfd.h"
#include "specs/base/number.h"

/* A sanitizer forbids the copy below, and on Arm a new mapping would lose its branch protection. */
#if defined(AGENTRT_SANITIZE) || defined(__ARM_FEATURE_BTI_DEFAULT)
#define MAY_REMAP false
#else
#define MAY_REMAP true
#endif

static uintptr_t page_start(uintptr_t address)
{
    return address & ~((uintptr_t)getpagesize() - 1);
}

/* Data that the program has changed no longer matches the file, so it moves to anonymous memory. */
static bool replace_with_copy(void *place, size_t length)
{
    void *copy =
        mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    return copy != MAP_FAILED &&
           mremap(memcpy(copy, place, length), length, length, MREMAP_MAYMOVE | MREMAP_FIXED, place) == place;
}

static bool remap_segment(const ElfW(Phdr) * segment, uintptr_t base, int binary)
{
    uintptr_t start = page_start(base + segment->p_vaddr), end = base + segment->p_vaddr + segment->p_filesz;
    void *place = (void *)start; /* NOLINT(performance-no-int-to-ptr) */
    /* Make this part of the data read-only again, as the loader had. Linkers list it after the PT_LOADs. */
    if (segment->p_type == PT_GNU_RELRO)
        return mprotect(place, page_start(base + segment->p_vaddr + segment->p_memsz) - start, PROT_READ) ==
               0;
    if (segment->p_type != PT_LOAD)
        return true;

    size_t length = page_start(end + (uintptr_t)getpagesize() - 1) - start;
    if (segment->p_flags & PF_W)
        return replace_with_copy(place, length);
    return mmap(place, length, PROT_READ | (segment->p_flags & PF_X ? PROT_EXEC : 0), MAP_PRIVATE | MAP_FIXED,
                binary, (off_t)page_start(segment->p_offset)) == place;
}

/* Stops after the program, which comes before its libraries: 1 for success, and -1 otherwise. */
static int remap_program(struct dl_phdr_info *program, size_t size, void *binary)
{
    (void)size;
    for (size_t i = 0; i < program->dlpi_phnum; i++)
        if (!remap_segment(&program->dlpi_phdr[i], program->dlpi_addr, *(const int *)binary))
            return -1;
    return 1;
}

/* The call that sets the executable sets all of these too, so they are given their present values. */
static bool read_layout(struct prctl_mm_map *layout)
{
    const struct {
        size_t field; /* as proc_pid_stat(5) numbers them */
        __u64 *value;
    } bounds[] = {{26, &layout->start_code}, {27, &layout->end_code}, {28, &layout->start_stack},
                  {45, &layout->start_data}, {46, &layout->end_data}, {47, &layout->start_brk},
                  {48, &layout->arg_start},  {49, &layout->arg_end},  {50, &layout->env_start},
                  {51, &layout->env_end}};
    auto_arena struct arena arena = {0};
    struct strings fields = process_read_stat(&arena, "self");
    array_each (bound, bounds) {
        uint64_t value;
        if (bound->field >= fields.count || !number_parse(fields.items[bound->field], UINT64_MAX, &value))
            return false;
        *bound->value = value;
    }
    return true;
}

bool remap_own_binary(int binary)
{
    struct prctl_mm_map layout = {.exe_fd = (__u32)binary};
    /* With no interpreter, the file that the kernel ran may be ld.so, and not the program. */
    if (!MAY_REMAP || !getauxval(AT_BASE) || !read_layout(&layout) ||
        dl_iterate_phdr(remap_program, &binary) < 0)
        return false;
    layout.brk = (uintptr_t)sbrk(0); /* last, because freeing memory can move it */
    return prctl(PR_SET_MM, PR_SET_MM_MAP, &layout, sizeof layout, 0) == 0;
}
