/* Stands in for libFuzzer with any compiler: runs a target on each named file, and on its every prefix. */
#include <stdio.h>

#include "fuzz.h"
#include "specs/base/file.h"

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        auto_arena struct arena arena = {0};
        struct text seed;
        struct error err;
        if (file_read(&arena, AT_FDCWD, argv[i], 1 << 16, &seed, &err) < 0)
            return fprintf(stderr, "%s\n", err.message) > 0;
        for (size_t length = 1; length <= seed.length; length++) {
            /* Of just that size, so that a sanitizer sees a read beyond it. */
            uint8_t *bytes = malloc(length);
            require(bytes);
            LLVMFuzzerTestOneInput(memcpy(bytes, seed.bytes, length), length);
            free(bytes);
        }
    }
    return argc < 2;
}
