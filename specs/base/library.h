/* Libraries that only some runs need are loaded by those runs alone. */
#pragma once

#include "specs/base/error.h"

struct library_symbol {
    const char *name;
    void *pointer; /* to the function pointer to fill */
};

/* For a structure whose members are named after the functions: LIBRARY_SYMBOL(api, sd_bus_new). */
#define LIBRARY_FUNCTION(name) __typeof__(&name) name
/* The same as a whole declaration, to pass to a macro that lists a library's functions. */
#define LIBRARY_MEMBER(name) LIBRARY_FUNCTION(name);
#define LIBRARY_SYMBOL(api, name)                                                                            \
    {                                                                                                        \
#name, &(api).name                                                                                   \
    }

/*
 * Call this only before entering a container. Afterwards, the name would be looked up in the image, and we
 * would run its code.
 */
must_check int library_load(const char *soname, const struct library_symbol *symbols, size_t count,
                            struct error *err);
