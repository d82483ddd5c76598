#include "runtime/isolation/microvm/guest/guest.h"

/* libcontainer loads libraries for labels and systemd, which a guest has no use for. */
void *no_library(const char *name, int flags) __asm__("__wrap_dlopen");
void *no_library(const char *name, int flags)
{
    (void)name;
    (void)flags;
    return NULL;
}

int main(void)
{
    return guest_main();
}
