/* What the files of a session share. session.c has its stages, relay.c the one in which HTTP passes, and
 * callbacks.c what an exchange asks of the supervisor. */
#pragma once

#include "runtime/proxy/broker/session.h"
#include "runtime/proxy/broker/side.h"
#include "runtime/proxy/broker/streams.h"
#include "runtime/proxy/recording/playback.h"

/* What a stage has come to. */
enum progress {
    WAITS,
    GOES_ON,
    IS_DONE, /* the next stage can start */
    IS_OVER, /* the session must end */
    NEEDS_SERVER,
};

struct session {
    const struct proxy *proxy;
    struct destination destination;
    struct side client, server;
    struct negotiation negotiation;
    bool is_redialled, has_old_route;
    struct traffic traffic; /* with the servers that are gone */
    /* If both sides speak HTTP/1, the exchange is used. Otherwise it is the model for those of the streams.
     */
    struct exchange exchange;
    struct streams *streams;
    struct playback playback; /* in a replay, which has no `server.tls` */
    size_t stage;
    uint64_t deadline; /* of a handshake, or of lingering */
};

/* relay.c: two stages. */
enum progress relay_http(struct session *session);
/* Writes the last of what relay_http has gathered. */
enum progress relay_rest(struct session *session);

/* callbacks.c */
void session_set_callbacks(struct session *session);
