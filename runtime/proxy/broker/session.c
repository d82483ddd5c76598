#include "runtime/proxy/broker/session.h"

#include <errno.h>
#include <openssl/err.h>
#include <stdlib.h>
#include <unistd.h>

#include "runtime/proxy/broker/meter.h"
#include "runtime/proxy/broker/session_state.h"
#include "runtime/proxy/tls_hello.h"
#include "specs/base/clock.h"

#define ROUNDS_EACH_TURN 64
#define MILLISECONDS_EACH_TURN 5
#define HANDSHAKE_MILLISECONDS 30000
#define LINGER_MILLISECONDS 1000

static bool has_credential(const struct session *session)
{
    list_each (credential, session->proxy->settings.plan.profile.credentials)
        if (credential_covers(credential, session->destination))
            return true;
    return false;
}

/* network.requests holds for plain HTTP too. But a secret never travels without TLS. */
static enum progress choose_transport(struct session *session)
{
    uint8_t first = TLS_HANDSHAKE;
    ssize_t length = has_credential(session) ? 1 : recv(SSL_get_fd(session->client.tls), &first, 1, MSG_PEEK);
    if (length <= 0)
        return length < 0 && errno == EAGAIN && clock_milliseconds() < session->deadline ? WAITS : IS_OVER;
    session->client.is_plain = session->server.is_plain = session->exchange.is_plain = first != TLS_HANDSHAKE;
    return IS_DONE;
}

static enum progress shake_hands(struct session *session, struct side *side)
{
    int result = side_shake_hands(side);
    if (result == 0 && clock_milliseconds() < session->deadline)
        return WAITS;
    session->deadline = clock_milliseconds() + HANDSHAKE_MILLISECONDS;
    return result > 0 ? IS_DONE : IS_OVER;
}

static enum progress distrust_client(struct session *session)
{
    report_denial(session->destination, RULE_PROTOCOL,
                  "the client does not speak TLS, or does not trust " TRUST_INSIDE);
    return IS_OVER;
}

/*
 * The server is offered HTTP/2 only if the client has offered it, because a client of HTTP/1 may go on to ask
 * for a WebSocket. It is always offered HTTP/1, which we can translate.
 */
static enum progress hear_client(struct session *session)
{
    enum progress progress = shake_hands(session, &session->client);
    if (progress == IS_OVER)
        return distrust_client(session);
    if (progress == WAITS && !session->negotiation.offered)
        return WAITS;
    session->deadline = clock_milliseconds() + HANDSHAKE_MILLISECONDS;
    if (session->exchange.transcribes) /* a recording holds only HTTP/1 */
        session->negotiation.offered = VERSION_HTTP1;
    if (session->proxy->replayed) {
        session->negotiation.chosen = VERSION_HTTP1;
        return IS_DONE;
    }
    return tls_offer(session->server.tls, session->negotiation.offered | VERSION_HTTP1) ? IS_DONE : IS_OVER;
}

static enum progress distrust_server(struct session *session)
{
    long verdict = SSL_get_verify_result(session->server.tls);
    report_denial(session->destination, RULE_CERTIFICATE,
                  verdict == X509_V_OK ? "the handshake failed" : X509_verify_cert_error_string(verdict));
    /* So that the client sees a reset, and not an orderly end. */
    setsockopt(SSL_get_fd(session->client.tls), SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
               sizeof(struct linger));
    return IS_OVER;
}

static enum progress meet_server(struct session *session)
{
    if (session->proxy->replayed)
        return IS_DONE;
    enum progress progress = shake_hands(session, &session->server);
    unsigned offered = session->negotiation.offered;
    bool may_have_only_http2 = session->server.has_no_protocol && offered == VERSION_HTTP1 &&
                               !session->is_redialled && !session->exchange.transcribes;
    if (progress == IS_OVER && !may_have_only_http2)
        return distrust_server(session);
    if (progress == IS_OVER)
        return session->has_old_route ? IS_OVER : NEEDS_SERVER;
    /* A client that speaks both versions gets the server's, so that nothing need be translated. */
    bool gets_http2 =
        offered == VERSION_HTTP2 || (offered & VERSION_HTTP2 && tls_is_http2(session->server.tls));
    if (progress == IS_DONE)
        session->negotiation.chosen = gets_http2 ? VERSION_HTTP2 : VERSION_HTTP1;
    return progress;
}

static enum progress meet_client(struct session *session)
{
    enum progress progress = shake_hands(session, &session->client);
    if (progress == IS_OVER)
        return distrust_client(session);
    if (progress != IS_DONE || session->client.is_plain)
        return progress;

    struct host_name asked;
    const char *name = SSL_get_servername(session->client.tls, TLSEXT_NAMETYPE_host_name);
    if (name && host_name_parse(name, strlen(name), &asked) && text_is(asked.text, session->destination.name))
        return IS_DONE;
    report_denial(session->destination, RULE_HOST_MISMATCH, "the server name is another");
    return IS_OVER;
}

/* The client's streams go on, with a new connection to the server. */
static enum progress resume_streams(struct session *session)
{
    if (!tls_is_http2(session->server.tls) || !side_start_gathering(&session->server))
        return IS_OVER;
    streams_take_server(session->streams);
    return IS_DONE;
}

static enum progress start_http(struct session *session)
{
    if (session->streams)
        return resume_streams(session);
    if (!side_start_gathering(&session->client) ||
        (session->server.tls && !side_start_gathering(&session->server)))
        return IS_OVER;
    bool is_client_http2 = tls_is_http2(session->client.tls),
         is_server_http2 = session->server.tls && tls_is_http2(session->server.tls);
    if (!is_client_http2 && !is_server_http2) {
        exchange_start(&session->exchange);
        return IS_DONE;
    }
    if (!(session->streams = malloc(sizeof *session->streams)))
        return IS_OVER;
    *session->streams = (struct streams){session->exchange, is_client_http2, is_server_http2,
                                         .is_last_server = session->has_old_route};
    streams_start(session->streams);
    return IS_DONE;
}

static enum progress say_goodbye(struct session *session)
{
    if (session->server.tls)
        SSL_shutdown(session->server.tls);
    SSL_shutdown(session->client.tls);
    ERR_clear_error();
    shutdown(SSL_get_fd(session->client.tls), SHUT_WR);
    session->deadline = clock_milliseconds() + LINGER_MILLISECONDS;
    return IS_DONE;
}

/* Closing on an upload that is still coming would reset the connection, and lose our answer. */
static enum progress linger(struct session *session)
{
    char bytes[RECORD_BYTES];
    ssize_t length = read(SSL_get_fd(session->client.tls), bytes, sizeof bytes);
    if (length <= 0)
        return length < 0 && errno == EAGAIN && clock_milliseconds() < session->deadline ? WAITS : IS_OVER;
    session->deadline = clock_milliseconds() + LINGER_MILLISECONDS;
    return GOES_ON;
}

/* The server first, so that a client never takes an impostor for a service that is merely silent. */
static enum progress (*const stages[])(struct session *session) = {choose_transport, hear_client, meet_server,
                                                                   meet_client,      start_http,  relay_http,
                                                                   relay_rest,       say_goodbye, linger};

enum session_status session_advance(struct session *session)
{
    session->client.is_quiet = session->server.is_quiet = false;
    /* By time too, since a busy HTTP/2 connection has a request to judge in every round. */
    uint64_t end = clock_milliseconds() + MILLISECONDS_EACH_TURN;
    for (int rounds = 0; rounds < ROUNDS_EACH_TURN && (!rounds || clock_milliseconds() < end); rounds++) {
        enum progress progress = stages[session->stage](session);
        if (progress == NEEDS_SERVER)
            return SESSION_NEEDS_SERVER;
        if (progress == WAITS || progress == IS_OVER)
            return progress == WAITS ? SESSION_WAITS : SESSION_IS_OVER;
        session->stage += progress == IS_DONE;
    }
    /* Or a side that never pauses would hold back what little goes the other way. */
    if (stages[session->stage] == relay_http) {
        side_flush(&session->client);
        side_flush(&session->server);
    }
    return SESSION_YIELDS;
}

static void session_free(struct session *session)
{
    side_free(&session->client);
    side_free(&session->server);
    exchange_free(&session->exchange);
    if (session->streams)
        streams_free(session->streams);
    free(session->streams);
    free(session);
}

struct session *session_start(struct proxy *proxy, struct destination destination, bool is_listed, int client,
                              int server)
{
    static struct redirects redirects;
    const char *credentials = proxy->settings.rules.credentials;
    redirects_review(&redirects, credentials ? credentials : "");

    struct session *session = malloc(sizeof *session);
    if (!session)
        return NULL;
    *session = (struct session){
        proxy,
        destination,
        {.tls = tls_as_server(&proxy->tls, destination.name, client, &session->negotiation)},
        {.tls = proxy->replayed ? NULL : tls_as_client(&proxy->tls, destination.name, server)},
        .exchange = {destination.name, destination.port, is_listed, .redirects = &redirects},
        .deadline = clock_milliseconds() + HANDSHAKE_MILLISECONDS};
    session_set_callbacks(session);
    session->exchange.transcribes = session->exchange.keep || proxy->replayed;
    if (session->client.tls &&
        (proxy->replayed || (session->server.tls && meter_attach(session->server.tls))))
        return session;
    session_free(session);
    return NULL;
}

static void drop_server(struct session *session)
{
    BIO *socket = session->server.tls ? SSL_get_rbio(session->server.tls) : NULL;
    session->traffic.sent += BIO_number_written(socket);
    session->traffic.received += BIO_number_read(socket);
    side_free(&session->server);
}

bool session_take_server(struct session *session, struct proxy *proxy, int server)
{
    SSL *tls = tls_as_client(&proxy->tls, session->destination.name, server);
    if (!tls)
        return false;
    drop_server(session);
    session->server.tls = tls;
    while (stages[session->stage] != meet_server)
        session->stage--;
    session->is_redialled = true;
    session->deadline = clock_milliseconds() + HANDSHAKE_MILLISECONDS;
    return meter_attach(tls) && tls_offer(tls, VERSION_HTTP2);
}

void session_forbid_redial(struct session *session)
{
    session->has_old_route = true;
    if (session->streams)
        session->streams->is_last_server = true;
}

struct traffic session_end(struct session *session)
{
    drop_server(session);
    struct traffic traffic = session->traffic;
    session_free(session);
    return traffic;
}
