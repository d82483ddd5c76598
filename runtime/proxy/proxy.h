/*
 * The proxy: the one process that reads what a network namespace's workloads send, be it DNS, TLS, HTTP or
 * refused packets (docs/explanation/closed-network.md). It has no privilege and can open no file or socket;
 * it asks the supervisor, which started it. It has a copy of the rules so that it can refuse early and say
 * why, but the supervisor's is what counts.
 *
 * It is one thread around epoll, with tables of a fixed size.
 */
#pragma once

#include "runtime/control/helper.h"
#include "runtime/network/settings.h"
#include "runtime/proxy/broker/tls.h"
#include "runtime/proxy/dns.h"
#include "runtime/proxy/hosts_file.h"

#define MAX_CONNECTIONS 1024

struct proxy {
    int epoll;
    struct network_settings settings;
    struct tls tls;
    bool is_confined;
    int record_file;            /* above 0 with network.record */
    struct recording *replayed; /* or NULL */
};

/* What a descriptor is watched for. Each has a handler in proxy.c, which gets its `index`. */
enum watched {
    SOURCE_ORDERS,
    SOURCE_PACKET_LOG,
    SOURCE_QUERIES,
    SOURCE_RESOLVER,
    SOURCE_LISTENER,
    SOURCE_CONNECTION,
    SOURCE_PUBLISHED, /* its index is the listener, with the port inside in the upper half */
};

/* Adds it, or changes its events. Closing it ends the watch. Fails with errno. */
must_check int proxy_watch_fd(struct proxy *proxy, int fd, uint32_t events, enum watched source,
                              size_t index);
/* Does nothing the second time. */
must_check int proxy_drop_rights(struct proxy *proxy, const struct network_rules *rules, struct error *err);
int proxy_main(int argc, char **argv);

/* confine.c */
must_check int proxy_confine(struct error *err);

/* recording/setup.c. Confines us, reads the recording if that is yet to be done, and lets its hosts be
 * reached. */
must_check int replay_configure(struct proxy *proxy, struct control_message *order,
                                struct network_settings *settings, struct error *err);

/* requests.c: what we ask of the supervisor. If that has gone, these end the process. */
/* A non-blocking socket that is connecting to the destination's address, or -1. */
must_check int request_dial(enum control_subject subject, struct destination destination);
/* The real value and then its placeholders. */
must_check int request_secret(struct arena *arena, struct destination destination, const char *variable,
                              struct strings *words, struct error *err);
/* Puts the name and port before a person. With VERDICT_PENDING, connections_hear_answer is called later. */
struct control_question request_approval(struct destination destination);
/* It is logged when this returns, so a program that looks for the reason finds it. `reason` may be NULL. */
void report_denial(struct destination destination, const char *rule, const char *reason);
/* `failure` is NULL if it was connected. */
void report_connection(struct destination destination, const char *rule, const char *failure, uint64_t sent,
                       uint64_t received);
void report_credential(struct destination destination, const char *variable);
/* `request` is its method and path. `rule` is NULL unless it was refused. */
void report_request(struct destination destination, const char *request, const char *rule);
void report_sent_limit(struct destination destination, uint64_t limit);

/* resolver.c: looks names up. */
struct question {
    struct host_name name;
    uint16_t type;
    bool is_exact;       /* so the search list is not used */
    bool is_for_outside; /* it goes to the resolvers behind Docker's */
};

struct lookup {
    struct question question;
    bool is_pending;
    struct dns_result result;
    struct arena arena;
    uint64_t time; /* at which it began, or then ended */
};

/* Takes the resolv.conf and the hosts file of an order. */
void resolver_configure(struct proxy *proxy, struct control_message *order);
/* The container's resolv.conf as it is now, as Docker rewrites it after create. Valid until the next call. */
const struct resolv_conf *resolver_settings(const struct proxy *proxy);
const struct host_entries *resolver_hosts(void);
/* Whether what we ask Docker's resolver about outside names comes back to us, as if from the workload. */
bool resolver_hears_itself(const struct proxy *proxy);
/*
 * The name must be allowed. While the lookup is pending, it stays; queries_resume and connections_resume are
 * called when it ends. After that it is valid only until the next call. NULL if too many are pending.
 */
const struct lookup *resolver_look_up(struct proxy *proxy, struct question question);
void resolver_attend(struct proxy *proxy, size_t socket);
int resolver_tick(void);

/* queries.c: the workload's DNS. */
void queries_take_datagram(struct proxy *proxy, size_t socket);
/* Takes one query from a connection: 1, 0 if it must wait, or -1 if it is to be closed, after queries_forget.
 */
must_check int queries_take_from_stream(struct proxy *proxy, int socket, bool is_from_loopback);
void queries_forget(int socket);
void queries_resume(struct proxy *proxy, const struct lookup *lookup);

/* connection/table.c */
void connections_accept(struct proxy *proxy, size_t listener);
void connections_accept_published(struct proxy *proxy, size_t listener_and_port);
void connections_hear_answer(struct proxy *proxy, const struct control_question *question);
void connections_attend(struct proxy *proxy, size_t index);
void connections_resume(struct proxy *proxy, const struct lookup *lookup);
/* For a socket of the connection at that index. Watching anew reports again what is ready. */
must_check bool connections_watch(struct proxy *proxy, size_t index, int fd);
/* Attends to those that wait for a time. Returns the milliseconds until it must look again, or -1. */
int connections_tick(struct proxy *proxy);
/* Ends those that the rules no longer allow, and every brokered one if the credentials or network.requests
 * have changed. */
void connections_review(struct proxy *proxy, bool has_other_broker_rules);
void connections_end_all(void);
