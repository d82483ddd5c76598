/*
 * The proxy: the one process that reads what a network namespace's workloads send, be it DNS, TLS, HTTP or
 * refused packets (docs/network.md). It has no privilege and can open no file or socket; it asks the
 * supervisor, which started it. It has a copy of the rules so that it can refuse early and say why, but the
 * supervisor's is what counts.
 *
 * It is one thread around epoll, with tables of a fixed size.
 */
#pragma once

#include "runtime/control/helper.h"
#include "runtime/network/resolv_conf.h"
#include "runtime/network/settings.h"
#include "runtime/proxy/broker/tls.h"

#define MAX_CONNECTIONS 1024

struct proxy {
    int epoll, resolv_conf;
    struct network_settings settings;
    struct tls tls;
    bool is_confined;
};

/* What a descriptor is watched for. Each has a handler in proxy.c, which gets its `index`. */
enum watched {
    SOURCE_ORDERS,
    SOURCE_PACKET_LOG,
    SOURCE_QUERIES,
    SOURCE_RESOLVER,
    SOURCE_LISTENER,
    SOURCE_CONNECTION,
};

/* Adds it, or changes its events. Closing it ends the watch. Fails with errno. */
must_check int proxy_watch_fd(struct proxy *proxy, int fd, uint32_t events, enum watched source,
                              size_t index);
int proxy_main(int argc, char **argv);

/* confine.c */
must_check int proxy_confine(struct error *err);

/* requests.c: what we ask of the supervisor. If that has gone, these end the process. */
/* A non-blocking socket that is connecting to the destination's address, or -1. */
must_check int request_dial(enum control_subject subject, struct destination destination);
/* The real value and then its placeholders. */
must_check int request_secret(struct arena *arena, struct destination destination, const char *variable,
                              struct strings *words, struct error *err);
/* It is logged when this returns, so a program that looks for the reason finds it. `reason` may be NULL. */
void report_denial(struct destination destination, const char *rule, const char *reason);
/* `failure` is NULL if it was connected. */
void report_connection(struct destination destination, const char *rule, const char *failure, uint64_t sent,
                       uint64_t received);
void report_credential(struct destination destination, const char *variable);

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
void names_answer_query(struct proxy *proxy, size_t socket);
void names_resume(const struct known_name *known);

/* resolver.c */
/* The container's resolv.conf as it is now: Docker rewrites it after create has begun. */
const struct resolv_conf *resolver_settings(struct proxy *proxy);
/* True if its addresses are fresh. If not, names_resume and connections_resume are called once they are. */
bool resolver_ensure(struct proxy *proxy, struct known_name *known);
void resolver_attend(struct proxy *proxy, size_t socket);
int resolver_tick(void);

/* connection.c */
void connections_accept(struct proxy *proxy, size_t listener);
void connections_attend(struct proxy *proxy, size_t index);
void connections_resume(struct proxy *proxy, const struct known_name *known);
/* Ends brokered connections that have waited too long. Returns the milliseconds until it must look again, or
 * -1. */
int connections_tick(struct proxy *proxy);
/* Ends those that the rules no longer allow, and every brokered one if the credentials have changed. */
void connections_review(struct proxy *proxy, bool has_other_credentials);
void connections_end_all(void);
