/*
 * agentrt-egress: the one way out of a network namespace (docs/network.md). It is one thread around epoll,
 * with tables of a fixed size. link.h says how it is started and what it is told.
 */
#pragma once

#include "runtime/audit/tally.h"
#include "runtime/network/dns.h"
#include "runtime/supervisor/egress/link.h"

#define MAX_CONNECTIONS 1024

/* A container of the namespace. */
struct member {
    char id[EGRESS_ID_BYTES]; /* empty for a free place */
    int init;
    struct audit audit;
    struct tally tally;
};

struct egress {
    int epoll, dialler;
    uint32_t workload_uid;
    struct arena rules_arena;
    struct network_rules rules;
    int resolv_conf;
    struct member members[MAX_MEMBERS];
    size_t member_places; /* that were ever used */
};

#define members_each(item, egress)                                                                           \
    for (struct member *item = (egress)->members; item < (egress)->members + (egress)->member_places;        \
         item++)                                                                                             \
        if (*item->id)

/* What a descriptor is watched for. Each has a handler in egress.c, which gets its `index`. */
enum watched {
    SOURCE_CONTROL,
    SOURCE_MEMBER,
    SOURCE_QUERIES,
    SOURCE_RESOLVER,
    SOURCE_LISTENER,
    SOURCE_CONNECTION,
};

/* Adds it, or changes its events. Closing it ends the watch. Fails with errno. */
must_check int egress_watch(struct egress *egress, int fd, uint32_t events, enum watched source,
                            size_t index);
/* Of two waits, where -1 is for ever. */
int egress_sooner(int a, int b);
int egress_main(int argc, char **argv);

/* confine.c */
must_check int egress_confine(struct egress *egress, struct error *err);
must_check int dialler_confine(const struct egress *egress, bool marks, struct error *err);

/* dialler.c: every socket that leads out is made there, which settles the namespace that it dials from. */
must_check int dialler_start(struct egress *egress, struct error *err);
/* Non-blocking. Fails with errno. */
must_check int dialler_socket(struct egress *egress, int family, int type);

/* members.c */
void members_admit(struct egress *egress, size_t unused);
void members_attend(struct egress *egress, size_t index);
/* Answers the runtime that started us, when we cannot serve it. */
void members_turn_away(const struct error *reason);
bool members_are_left(const struct egress *egress);

/* journal.c: packets do not say which container sent them, so each member gets every event. */
void journal_denied(struct egress *egress, const struct json *fields);
/* `failure` is NULL if it was connected. */
void journal_allowed(struct egress *egress, struct destination destination, const char *rule,
                     const char *failure, uint64_t sent, uint64_t received);
/* Writes what is due, or with `is_last` everything. Returns the milliseconds until more is, or -1. */
int journal_tick(struct egress *egress, bool is_last);

/* names.c: the allowed names that the workload has asked for, each with an address that stands in for it. */
#define MAX_ADDRESSES 8

struct known_name {
    struct host_name name;
    struct address stand_in;
    bool is_resolving;
    struct address addresses[MAX_ADDRESSES]; /* unchecked, IPv4 first */
    size_t address_count;
    uint64_t expires;
};

/* NULL if every place is busy. */
struct known_name *names_remember(const char *name);
struct known_name *names_by_stand_in(const struct address *stand_in);
void names_answer_query(struct egress *egress, size_t socket);
void names_resume(const struct known_name *known);

/* resolver.c */
/* The container's resolv.conf as it is now: Docker rewrites it after create has begun. */
const struct resolv_conf *resolver_settings(struct egress *egress);
/* True if its addresses are fresh. If not, names_resume and connections_resume are called once they are. */
bool resolver_ensure(struct egress *egress, struct known_name *known);
void resolver_attend(struct egress *egress, size_t socket);
int resolver_tick(void);

/* connection.c */
void connections_accept(struct egress *egress, size_t listener);
void connections_attend(struct egress *egress, size_t index);
void connections_resume(struct egress *egress, const struct known_name *known);
/* Ends those that the rules no longer allow. */
void connections_review(struct egress *egress);
void connections_end_all(struct egress *egress);
