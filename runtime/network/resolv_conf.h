/* What a container's resolv.conf says. */
#pragma once

#include "specs/base/address.h"

#define RESOLV_CONF_BYTES 65536

struct nameserver {
    struct address address;
    const char *zone; /* the interface of a link-local one, by name or number; or NULL */
};

struct nameservers LIST_OF(struct nameserver);

struct resolv_conf {
    const char *text;
    struct nameservers servers;
    struct nameservers
        forwarders;        /* those that Docker's resolver asks, if a comment of Docker's lists them */
    struct strings search; /* as host_name_parse leaves them */
    int dots, timeout;     /* the second in seconds */
    bool uses_tcp;
};

/* Skips what it does not understand, as libc does. */
struct resolv_conf resolv_conf_parse(struct arena *arena, const char *text);
/*
 * From the start of an open file, which an engine may have rewritten. Empty if it cannot be read. With no
 * server, libc asks 127.0.0.1. So do we if that `is_on_host`: in the container, it would be the workload.
 */
struct resolv_conf resolv_conf_read(struct arena *arena, int fd, bool is_on_host);
/* The length of a name without the longest search domain that it ends in. */
size_t resolv_conf_stem(const struct resolv_conf *conf, const char *name);
/* Whether libc might ask for `full` when a program asks for `name`. */
bool resolv_conf_completes(const struct resolv_conf *conf, const char *name, const char *full);
