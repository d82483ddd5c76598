/* The settings of both ends of a brokered connection. Each speaks HTTP/1.1 only. */
#pragma once

#include <openssl/ssl.h>

#include "specs/base/error.h"

struct tls {
    SSL_CTX *server, *client;
    bool has_host_roots;
};

/* Starts anew. `ca_file` may be NULL. */
must_check int tls_configure(struct tls *tls, const char *ca_file, struct error *err);
/* Apart, because it is slow and no container should wait for it to start. */
void tls_load_host_roots(struct tls *tls);

/* NULL on failure. */
SSL *tls_as_server(const struct tls *tls, X509 *certificate, EVP_PKEY *key);
/* Its handshake fails unless the certificate is trusted, and for that host. */
SSL *tls_as_client(const struct tls *tls, const char *host);
