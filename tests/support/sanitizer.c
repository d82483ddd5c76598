/*
 * Linked into the programs of a sanitized build. Most of their processes have no stderr and may open no file,
 * so reports also go to memory that is shared with the tests (tests/harness/sanitizer.py) from the start.
 */
#include <fcntl.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static struct {
    _Atomic uint32_t used;
    char text[];
} * reports;
static size_t capacity;

__attribute__((constructor)) static void map_reports(void)
{
    struct stat status;
    int fd = open("/dev/shm/agentrt-sanitizer-reports", O_RDWR | O_CLOEXEC | O_NOFOLLOW);
    if (fd < 0)
        return;
    if (fstat(fd, &status) == 0 && (size_t)status.st_size > sizeof *reports) {
        reports = mmap(NULL, (size_t)status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        capacity = reports == MAP_FAILED ? 0 : (size_t)status.st_size - sizeof *reports;
    }
    close(fd);
}

void __sanitizer_on_print(const char *text);
void __asan_handle_no_return(void);
const char *__asan_default_options(void);

void __sanitizer_on_print(const char *text)
{
    for (; capacity && *text; text++) {
        uint32_t place = reports->used++;
        if (place < capacity)
            reports->text[place] = *text;
    }
}

/* Helpers have no environment. Their filters forbid the leak search's ptrace and the unwinder's futex. */
const char *__asan_default_options(void)
{
    return "detect_leaks=0:fast_unwind_on_fatal=1";
}

/* The original prepares for longjmp, which we never call, by a system call that helpers may not make. */
__attribute__((weak)) void __asan_handle_no_return(void)
{
}
