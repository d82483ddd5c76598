/*
 * Linked into the programs of a build for tests/coverage. They fork, exec, confine themselves and get killed,
 * so their counters are mapped from a file at the start (%c), one for each program (%m).
 */
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* Defined here, it keeps Clang's library from starting itself. */
int __llvm_profile_runtime;
char __llvm_profile_filename[] = PROFILE_FOLDER "/%m%c.profraw";
void __llvm_profile_initialize_file(void);

__attribute__((constructor)) static void map_counters(void)
{
    /* A program that starts inside a container goes uncounted. */
    if (access(PROFILE_FOLDER, W_OK) < 0)
        return;
    mode_t mask = umask(0); /* tests run as several users */
    __llvm_profile_initialize_file();
    umask(mask);
    unsetenv("__LLVM_PROFILE_RT_INIT_ONCE");
}
