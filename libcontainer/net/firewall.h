/* One nftables table, for both IP families, of rules for the packets that a network namespace sends. */
#pragma once

#include "specs/base/address.h"
#include "specs/base/error.h"

/* In the order that a packet meets them. */
enum firewall_stage {
    FIREWALL_UNTRACKED,     /* before it is matched to a flow */
    FIREWALL_REDIRECT,      /* the first packet of a flow, ahead of an engine's own address translation */
    FIREWALL_REDIRECT_LATE, /* the same, if neither that stage nor the engine has given it a destination */
    FIREWALL_FILTER,
    FIREWALL_LEAVE, /* once it is routed for good */
    FIREWALL_STAGES,
};

enum firewall_condition {
    IF_REPLY = 1,      /* to a flow that the other side began */
    IF_TRANSLATED = 2, /* its flow's destination was changed */
    IF_LOOPBACK = 4,   /* by the interface that it is routed to */
    IF_FROM_ROOT = 8,
    IF_TAGGED = 16, /* its flow has met DO_TAG */
};

enum firewall_action {
    DO_ACCEPT,
    DO_DROP,             /* the sender gets EPERM */
    DO_RESET,            /* TCP: the sender gets ECONNREFUSED */
    DO_REDIRECT,         /* to the port `argument` on loopback */
    DO_KEEP_DESTINATION, /* so that no later rule translates it, not in other tables either */
    DO_LOG,              /* to the group `argument`, and on to the next rule */
    DO_TAG,              /* its flow, and on to the next rule */
    DO_SET_APART,        /* from flows with the same addresses and ports */
};

/* A zeroed condition matches everything. A packet that no rule decides is accepted.
 * A new member must be added to `key_of` in firewall.c, or a cached table would stand in for a different one.
 */
struct firewall_rule {
    enum firewall_stage stage;
    enum firewall_action action;
    uint16_t argument;
    unsigned conditions;
    uint32_t mark;
    const struct address_range *to, *from;
    uint8_t protocol;
    uint16_t first, last; /* destination ports, or ICMPv6 types */
    bool is_optional;     /* left out if the kernel was built without something that the table uses */
};

struct firewall_table {
    const char *name, *comment;
    struct LIST_OF(struct firewall_rule) rules;
};

/*
 * Opens the netlink socket for the rest, in the caller's namespace. After a change, its last close waits
 * for the kernel's RCU: some tens of milliseconds, best spent by a process that nobody waits for.
 */
must_check int firewall_open(struct error *err);

/* `comment` becomes NULL if there is no such table. */
must_check int firewall_find(struct arena *arena, int firewall, const char *name, const char **comment,
                             struct error *err);
/* All or nothing. Without `replace`, a table of that name gives the code EEXIST. `cache` is as in
 * security/cache.h. */
must_check int firewall_install(int firewall, int cache, const struct firewall_table *table, bool replace,
                                struct error *err);
/* Has the packets of a log group sent to this socket: see packet_log.h. EPERM if another has them. */
must_check int firewall_subscribe(int firewall, int cache, uint16_t group, struct error *err);
