/* One entry of `network.allow`. docs/reference/network.md gives the forms. */
#pragma once

#include "specs/base/address.h"
#include "specs/base/error.h"
#include "specs/base/list.h"
#include "specs/host_name.h"

#define HTTP_PORT 80
#define HTTPS_PORT 443

enum entry_kind {
    ENTRY_NAME,
    ENTRY_WILDCARD, /* `name` is what follows "*." */
    ENTRY_ADDRESSES,
};

struct port_range {
    uint16_t first, last;
};

struct allow_entry {
    const char *text; /* as written */
    enum entry_kind kind;
    struct host_name name;
    struct address_range range;
    struct port_range ports[2];
    size_t port_ranges;
};

struct allow_entries LIST_OF(struct allow_entry);

/* `text` is not copied. */
must_check int allow_entry_parse(const char *text, struct allow_entry *entry, struct error *err);
/* `network.upstreamProxy`, "http://HOST:PORT", as an entry for that one host and port. */
must_check int allow_entry_parse_proxy(const char *url, struct allow_entry *entry, struct error *err);
/* One of a credential's `hosts`: a name or a wildcard, by default for port 443 alone. */
must_check int allow_entry_parse_tls_host(const char *text, struct allow_entry *entry, struct error *err);
/* One of the `hosts` in `network.requests`: the same, but by default for ports 80 and 443. */
must_check int allow_entry_parse_web_host(const char *text, struct allow_entry *entry, struct error *err);
/* One of `network.services`: a name or a wildcard. */
must_check int allow_entry_parse_service(const char *text, struct allow_entry *entry, struct error *err);
bool allow_entry_has_port(const struct allow_entry *entry, uint16_t port);
/* Whether nothing but TLS and HTTP may pass to an allowed name on this port. */
bool port_is_for_web(uint16_t port);
