/*
 * Host names. Each one, from the policy, DNS, TLS or HTTP, comes through host_name_parse, so that the
 * matcher and the resolver cannot read a name differently.
 */
#pragma once

#include "specs/base/compiler.h"

#define HOST_NAME_BYTES 253
#define HOST_LABEL_BYTES 63

/* In lower case, with no final dot. */
struct host_name {
    char text[HOST_NAME_BYTES + 1];
};

/* Labels of ASCII letters, digits, "-" and "_". Nothing that a resolver could take for an address. */
must_check bool host_name_parse(const void *bytes, size_t length, struct host_name *name);
/* Whether `name` is `domain` with one label or more before it. */
bool host_name_is_below(const char *name, const char *domain);
/* The names that Docker and Kubernetes give their services, and that nobody can have on the internet. */
bool host_name_is_service(const char *name);
