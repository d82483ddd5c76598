/*
 * A connection from the workload, from accept to close. Its stages are a table, and each stage asks the
 * sockets how things stand, so that any event, a stale one too, only means "try again".
 *
 * This header is for the files of this folder. The rest of the proxy calls those in proxy.h.
 */
#pragma once

#include "runtime/proxy/flow.h"
#include "runtime/proxy/identify.h"
#include "runtime/proxy/race.h"

enum stage {
    STAGE_FREE,
    STAGE_QUERIES, /* it is DNS, which we answer ourselves */
    STAGE_IDENTIFY,
    STAGE_ASK,
    STAGE_LOOK_UP, /* a name that has only a stand-in so far */
    STAGE_CHECK,
    STAGE_HEAR,
    STAGE_FIND_PROXY,
    STAGE_DIAL,
    STAGE_TUNNEL,
    STAGE_RELAY,
    STAGE_BROKER,
};

struct connection {
    enum stage stage;
    int client, server;
    bool is_from_loopback;
    bool is_incoming; /* from the host to a published port. It starts at STAGE_DIAL, and no rule applies */
    struct identity identity;
    bool has_changed_name;
    const char *rule;  /* that allows it */
    uint64_t question; /* that it waits for in STAGE_ASK */
    struct host_name approved;
    bool has_looked_up;

    struct race race; /* to the destination, or then to the upstream proxy */
    const struct lookup *awaited;
    struct address address; /* of the destination; with `is_tunnelled`, only if it has no name */
    bool is_tunnelled;

    struct inspection inspection;
    struct flow sent, received;
    bool is_held_back; /* by network.sendRate */
    enum brokerage brokerage;
    struct session *session; /* in STAGE_BROKER, and while its server is dialled again */
};

/*
 * The stages, and the functions that return what a stage would, are true if the connection has moved to a
 * stage that can start now.
 */

/* connection.c: runs the stages, and ends a connection. */
void connection_attend(struct proxy *proxy, struct connection *connection);
struct destination connection_destination(const struct connection *connection);
/* These three are always false. */
bool connection_end(struct connection *connection);
bool connection_deny(struct connection *connection, struct destination destination, const char *rule);
bool connection_end_at_sent_limit(const struct proxy *proxy, struct connection *connection);
/* Closes it so that its peer does not take a broken stream for a whole one. */
void socket_reset(int *fd);

/* check.c: finds the name that it is for, and whether that is allowed. */
bool stage_identify(struct proxy *proxy, struct connection *connection);
bool stage_ask(struct proxy *proxy, struct connection *connection);
bool stage_check(struct proxy *proxy, struct connection *connection);
bool stage_hear(struct proxy *proxy, struct connection *connection);
bool connection_follow_verdict(struct connection *connection, const struct control_question *question);
bool connection_use_late_lookup(struct proxy *proxy, struct connection *connection,
                                const struct lookup *ended);
bool connection_fail_inspection(struct proxy *proxy, struct connection *connection);
/* After a change of the rules. */
void connection_review(struct proxy *proxy, struct connection *connection, bool has_other_broker_rules);

/* dial.c: reaches the server, directly or through the upstream proxy. */
bool stage_find_proxy(struct proxy *proxy, struct connection *connection);
bool stage_dial(struct proxy *proxy, struct connection *connection);
bool stage_tunnel(struct proxy *proxy, struct connection *connection);
bool connection_use_proxy_lookup(struct proxy *proxy, struct connection *connection,
                                 const struct lookup *lookup);

/* serve.c: answers its queries, passes its bytes on, or hands it to the broker. */
bool stage_queries(struct proxy *proxy, struct connection *connection);
bool stage_relay(struct proxy *proxy, struct connection *connection);
bool stage_broker(struct proxy *proxy, struct connection *connection);
void connection_end_session(struct connection *connection);

/* table.c: holds all connections, and takes their events. */
size_t connection_index(const struct connection *connection);
/* Watching anew is how a busy connection goes to the back of the queue. */
must_check bool connection_watch(struct proxy *proxy, struct connection *connection, int fd);
/* Has connections_tick look at them by that time. 0 is ignored. */
void connections_tick_at(uint64_t time);
