#include "specs/base/library.h"

#include <dlfcn.h>
#include <string.h>

int library_load(const char *soname, const struct library_symbol *symbols, size_t count, struct error *err)
{
    void *library = dlopen(soname, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return error_set(err, "cannot load %s; install the package that provides it", soname);
    for (size_t i = 0; i < count; i++) {
        void *address = dlsym(library, symbols[i].name);
        if (!address)
            return error_set(err, "%s has no %s; install a newer version", soname, symbols[i].name);
        memcpy(symbols[i].pointer, &address, sizeof address);
    }
    return 0;
}
