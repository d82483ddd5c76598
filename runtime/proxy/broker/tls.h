/* The settings of both ends of a brokered connection, and their choice of HTTP's version (ALPN). */
#pragma once

#include <openssl/ssl.h>

#include "runtime/network/settings.h"
#include "runtime/proxy/broker/authority.h"

/* The most that is read from a socket, or written to it, at once. Each side of a session has two such
 * buffers. */
#define SYSTEM_CALL_BYTES (128 * 1024)

/* Zeroed, it serves no connection. */
struct tls {
    SSL_CTX *server, *client;
    struct authority authority;
    int host_roots; /* above 0 until they are loaded: that is slow, and no container should wait for it to
                       start */
};

/* From a CONTROL_NETWORK message. Appends the CA's certificate to `pem`. Free it after a failure too. */
must_check int tls_configure(struct tls *tls, struct control_message *order,
                             const struct network_settings *settings, struct text *pem, struct error *err);
void tls_release(struct tls *tls);

/* As bits of a set. */
enum http_version {
    VERSION_HTTP1 = 1,
    VERSION_HTTP2 = 2,
};

/* The client's handshake pauses after its hello until `chosen` is set, so that the server can be asked first.
 */
struct negotiation {
    unsigned offered; /* never empty once the hello has come */
    enum http_version chosen;
};

/* Each is NULL on failure. */
SSL *tls_as_server(struct tls *tls, const char *host, int socket, struct negotiation *negotiation);
/* Its handshake fails unless the certificate is trusted, and for that host. */
SSL *tls_as_client(struct tls *tls, const char *host, int socket);
/* To a server, before the handshake. */
must_check bool tls_offer(SSL *ssl, unsigned versions);
/* After the handshake. */
bool tls_is_http2(const SSL *ssl);
