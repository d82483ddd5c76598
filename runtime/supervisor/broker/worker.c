/* One brokered connection, in a process of its own: TLS on both sides, and an exchange between them. */
#include <errno.h>
#include <openssl/err.h>
#include <poll.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "runtime/plan/plan.h"
#include "runtime/supervisor/broker/broker.h"
#include "runtime/supervisor/broker/secret.h"
#include "runtime/supervisor/helper_process.h"
#include "specs/base/fd.h"

#define RECORD_BYTES 16384
#define HANDSHAKE_MILLISECONDS 30000
#define LINGER_MILLISECONDS 1000

struct side {
    SSL *tls;
    short awaited;  /* what poll must report before it can go on */
    bool is_broken; /* it has ended, and not in good order */
};

struct session {
    const struct worker *worker;
    struct side client, server;
    struct secret *secrets; /* one for each loan */
};

static int confine(const struct worker *worker, struct error *err)
{
    static const struct argument_rule by_argument[] = {{true, "mmap", 2, PROT_EXEC, 0}};
    const char *calls =
        "read pread64 write recvmsg sendmsg poll ppoll shutdown close brk munmap futex getpid "
        "getrandom clock_gettime gettimeofday time restart_syscall exit_group";
    if (fd_close_from(0, (int[]){worker->reports, worker->parent}, 2, err) < 0)
        return -1;
    return helper_confine(&(struct confinement){worker->workload_uid, 0, calls, by_argument,
                                                array_length(by_argument), .readable = -1, .cache = -1},
                          err);
}

/* False if the time is up. */
static bool await(struct session *session, int milliseconds)
{
    struct pollfd watched[4] = {{session->worker->reports, 0, 0}, {session->worker->parent, 0, 0}};
    struct side *sides[] = {&session->client, &session->server};
    for (size_t i = 0; i < array_length(sides); i++) {
        watched[2 + i] =
            (struct pollfd){sides[i]->awaited ? SSL_get_fd(sides[i]->tls) : -1, sides[i]->awaited, 0};
        sides[i]->awaited = 0;
    }
    int count = (int)TEMP_FAILURE_RETRY(poll(watched, array_length(watched), milliseconds));
    if (watched[0].revents || watched[1].revents || watched[2].revents & POLLRDHUP)
        _exit(0);
    return count > 0;
}

/* Nothing may happen unrecorded, so a full socket is waited for. */
static void report(const struct session *session, const char *rule, const char *text)
{
    struct broker_report message = {0};
    snprintf(message.rule, sizeof message.rule, "%s", rule ? rule : "");
    snprintf(message.text, sizeof message.text, "%s", text);
    while (fd_send(session->worker->reports, &message, sizeof message, -1) < 0)
        if (errno != EAGAIN || poll(&(struct pollfd){session->worker->reports, POLLOUT, 0}, 1, -1) < 0)
            _exit(1);
}

/* Given the result of an SSL call: the same if it is progress, 0 if it must wait, and -1 at the end. */
static int outcome(struct side *side, int result)
{
    int code = SSL_get_error(side->tls, result);
    ERR_clear_error();
    side->is_broken = side->is_broken || code == SSL_ERROR_SYSCALL || code == SSL_ERROR_SSL;
    if (code != SSL_ERROR_WANT_READ && code != SSL_ERROR_WANT_WRITE)
        return result > 0 ? result : -1;
    side->awaited |= code == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT;
    return 0;
}

static bool shake_hands(struct session *session, struct side *side)
{
    int result;
    ERR_clear_error();
    while ((result = outcome(side, SSL_do_handshake(side->tls))) == 0 &&
           await(session, HANDSHAKE_MILLISECONDS))
        continue;
    return result > 0;
}

/* The server first, so that a client never takes an impostor for a service that is merely silent. */
static bool connect_both(struct session *session)
{
    struct host_name asked;
    if (!shake_hands(session, &session->server)) {
        long verdict = SSL_get_verify_result(session->server.tls);
        report(session, RULE_CERTIFICATE,
               verdict == X509_V_OK ? "the handshake failed" : X509_verify_cert_error_string(verdict));
        return false;
    }
    if (!shake_hands(session, &session->client)) {
        report(session, RULE_PROTOCOL, "the client does not speak TLS, or does not trust " TRUST_INSIDE);
        return false;
    }
    const char *name = SSL_get_servername(session->client.tls, TLSEXT_NAMETYPE_host_name);
    if (name && host_name_parse(name, strlen(name), &asked) &&
        text_is(asked.text, session->worker->job.name.text))
        return true;
    report(session, RULE_HOST_MISMATCH, "the server name is another");
    return false;
}

static int fetch_secrets(struct exchange *exchange, struct error *err)
{
    const struct session *session = exchange->context;
    int parent = session->worker->parent, result = 0;
    if (fd_write_all(parent, "?", 1) < 0)
        _exit(0);
    list_each (loan, exchange->loans) {
        struct secret *secret = &session->secrets[list_index(exchange->loans, loan)];
        struct error problem;
        auto_close int file = -1;
        if (fd_receive(parent, &problem, sizeof problem, &file) != sizeof problem)
            _exit(0);
        loan->value = secret->text;
        if (file < 0 || secret_read(loan->credential, file, secret, &problem) < 0)
            result = error_set(err, "%s", problem.message);
    }
    return result;
}

static void record(struct exchange *exchange, const char *rule, const char *text)
{
    report(exchange->context, rule, text);
}

static int send_some(struct side *side, struct text *waiting)
{
    int sent =
        waiting->length ? outcome(side, SSL_write(side->tls, waiting->bytes, (int)waiting->length)) : 0;
    /* What a side that has gone cannot take is dropped. */
    text_drop(waiting, sent < 0 ? waiting->length : (size_t)sent);
    return sent;
}

/* Nothing is read until what came of the last read is sent, so memory is constant. */
static void relay(struct session *session, struct exchange *exchange)
{
    char bytes[RECORD_BYTES];
    while (!exchange->is_over || exchange->to_client.length) {
        int answered = send_some(&session->client, &exchange->to_client);
        /* A server that stops reading may still have answered. */
        int passed = send_some(&session->server, &exchange->to_server);
        int asked = exchange_wants_requests(exchange)
                        ? outcome(&session->client, SSL_read(session->client.tls, bytes, sizeof bytes))
                        : 0;
        if (answered < 0 || asked < 0)
            return;
        if (asked)
            exchange_hear_client(exchange, bytes, (size_t)asked);
        int heard = !exchange->is_over && !exchange->to_client.length
                        ? outcome(&session->server, SSL_read(session->server.tls, bytes, sizeof bytes))
                        : 0;
        if (heard < 0 && session->server.is_broken)
            exchange->is_over = true; /* with no last chunk, so the client sees that it was cut */
        else if (heard)
            exchange_hear_server(exchange, bytes, heard < 0 ? 0 : (size_t)heard);
        bool is_stalled = !answered && !passed && !asked && !heard;
        /* A client that we are not reading from would otherwise leave unnoticed. */
        if (is_stalled && !(session->client.awaited & POLLIN))
            session->client.awaited |= POLLRDHUP;
        await(session, is_stalled ? -1 : 0);
    }
}

/* Closing on an upload that is still coming would reset the connection, and lose our answer. */
static void part(struct session *session)
{
    char bytes[RECORD_BYTES];
    int client = SSL_get_fd(session->client.tls);
    SSL_shutdown(session->server.tls);
    SSL_shutdown(session->client.tls);
    shutdown(client, SHUT_WR);
    session->server.awaited = 0;
    do
        session->client.awaited = POLLIN;
    while (await(session, LINGER_MILLISECONDS) && read(client, bytes, sizeof bytes) > 0);
}

static bool take_socket(const struct worker *worker, SSL *tls)
{
    char byte;
    int fd;
    return fd_receive(worker->reports, &byte, 1, &fd) == 1 && fd >= 0 && SSL_set_fd(tls, fd);
}

void worker_run(const struct worker *worker)
{
    struct arena arena = {0}; /* ends with the process */
    struct session session = {worker,
                              {.tls = worker->to_client},
                              {.tls = worker->to_server},
                              arena_alloc(&arena, worker->loans.count, sizeof(struct secret))};
    struct exchange exchange = {worker->job.name.text, worker->job.port, worker->job.is_listed, worker->loans,
                                fetch_secrets,         record,           .context = &session};
    struct error err;
    /* Before a byte is read from either side. */
    if (confine(worker, &err) < 0 || !take_socket(worker, worker->to_client) ||
        !take_socket(worker, worker->to_server) || !connect_both(&session))
        _exit(1);
    exchange_start(&exchange);
    relay(&session, &exchange);
    part(&session);
    _exit(0);
}
