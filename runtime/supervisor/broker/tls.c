#include "runtime/supervisor/broker/tls.h"

#include <openssl/x509v3.h>

#include "runtime/plan/harden.h"

static const unsigned char http_1_1[] = "\x08http/1.1";

static int choose_protocol(SSL *ssl, const unsigned char **chosen, unsigned char *length,
                           const unsigned char *offered, unsigned offered_length, void *unused)
{
    (void)ssl, (void)unused;
    return SSL_select_next_proto((unsigned char **)chosen, length, http_1_1, sizeof http_1_1 - 1, offered,
                                 offered_length) == OPENSSL_NPN_NEGOTIATED
               ? SSL_TLSEXT_ERR_OK
               : SSL_TLSEXT_ERR_NOACK;
}

static bool renew(SSL_CTX **context, const SSL_METHOD *method)
{
    SSL_CTX_free(*context);
    if (!(*context = SSL_CTX_new(method)))
        return false;
    /* Many peers close without notice. HTTP's framing tells whether a message was cut. */
    SSL_CTX_set_options(*context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET | SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_mode(*context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    SSL_CTX_set_session_cache_mode(*context, SSL_SESS_CACHE_OFF);
    return SSL_CTX_set_num_tickets(*context, 0) && SSL_CTX_set_min_proto_version(*context, TLS1_2_VERSION);
}

int tls_configure(struct tls *tls, const char *ca_file, struct error *err)
{
    tls->has_host_roots = false;
    if (!renew(&tls->server, TLS_server_method()) || !renew(&tls->client, TLS_client_method()))
        return error_set(err, "OpenSSL cannot be set up; check its configuration on the host");
    SSL_CTX_set_alpn_select_cb(tls->server, choose_protocol, NULL);
    if (ca_file && !SSL_CTX_load_verify_file(tls->client, ca_file))
        return error_set(err, "network.caFile: %s is missing, or holds no certificate in PEM form", ca_file);
    return 0;
}

void tls_load_host_roots(struct tls *tls)
{
    auto_arena struct arena arena = {0};
    struct strings bundles = strings_split(&arena, ROOT_BUNDLES, ' ');
    list_each (bundle, bundles)
        if (!tls->has_host_roots && tls->client)
            tls->has_host_roots = SSL_CTX_load_verify_file(tls->client, *bundle);
}

/* A worker that gets NULL ends, so nothing is freed. */
SSL *tls_as_server(const struct tls *tls, X509 *certificate, EVP_PKEY *key)
{
    SSL *ssl = SSL_new(tls->server);
    if (!ssl || !certificate || SSL_use_cert_and_key(ssl, certificate, key, NULL, 1) != 1)
        return NULL;
    SSL_set_accept_state(ssl);
    return ssl;
}

SSL *tls_as_client(const struct tls *tls, const char *host)
{
    SSL *ssl = SSL_new(tls->client);
    if (!ssl || !SSL_set1_host(ssl, host) || !SSL_set_tlsext_host_name(ssl, host) ||
        SSL_set_alpn_protos(ssl, http_1_1, sizeof http_1_1 - 1) != 0)
        return NULL;
    SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS | X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
    SSL_set_verify(ssl, SSL_VERIFY_PEER, NULL);
    SSL_set_connect_state(ssl);
    return ssl;
}
