/* What a container's resolv.conf says. */
#pragma once

#include "specs/base/address.h"

#define RESOLV_CONF_BYTES 4096

struct resolv_conf {
    const char *text;
    struct addresses servers;
    struct strings search; /* as host_name_parse leaves them */
    int dots;
};

/* Skips what it does not understand, as libc does. */
struct resolv_conf resolv_conf_parse(struct arena *arena, const char *text);
/* From the start of an open file, which an engine may have rewritten. Empty if it cannot be read. */
struct resolv_conf resolv_conf_read(struct arena *arena, int fd);
/* The length of a name without the longest search domain that it ends in. */
size_t resolv_conf_stem(const struct resolv_conf *conf, const char *name);
