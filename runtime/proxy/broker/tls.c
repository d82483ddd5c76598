#include "runtime/proxy/broker/tls.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <unistd.h>

#include "specs/base/fd.h"

/* ALPN's lists, in which each name follows its length. */
static const char *const protocol_lists[] = {[VERSION_HTTP1] = "\x08http/1.1",
                                             [VERSION_HTTP2] = "\x02h2",
                                             [VERSION_HTTP1 | VERSION_HTTP2] = "\x02h2\x08http/1.1"};

/* Where the list names that version, or NULL. */
static const unsigned char *find_protocol(const unsigned char *list, size_t length, enum http_version version)
{
    const char *wanted = protocol_lists[version];
    for (size_t at = 0; at < length; at += 1U + list[at])
        if (length - at >= strlen(wanted) && memcmp(list + at, wanted, strlen(wanted)) == 0)
            return list + at;
    return NULL;
}

static int hear_hello(SSL *ssl, int *alert, void *unused) /* NOLINT(readability-non-const-parameter) */
{
    (void)alert, (void)unused;
    struct negotiation *negotiation = SSL_get_app_data(ssl);
    const unsigned char *list;
    size_t length;
    negotiation->offered = VERSION_HTTP1;
    /* The extension starts with the list's length, in two bytes. */
    if (SSL_client_hello_get0_ext(ssl, TLSEXT_TYPE_application_layer_protocol_negotiation, &list, &length) &&
        length > 2 && find_protocol(list + 2, length - 2, VERSION_HTTP2))
        negotiation->offered =
            VERSION_HTTP2 | (find_protocol(list + 2, length - 2, VERSION_HTTP1) ? VERSION_HTTP1 : 0);
    return negotiation->chosen ? SSL_CLIENT_HELLO_SUCCESS : SSL_CLIENT_HELLO_RETRY;
}

static int choose_protocol(SSL *ssl, const unsigned char **chosen, unsigned char *length,
                           const unsigned char *offered, unsigned offered_length, void *unused)
{
    (void)unused;
    const struct negotiation *negotiation = SSL_get_app_data(ssl);
    const unsigned char *found = find_protocol(offered, offered_length, negotiation->chosen);
    if (!found)
        return SSL_TLSEXT_ERR_NOACK;
    *length = *found;
    *chosen = found + 1;
    return SSL_TLSEXT_ERR_OK;
}

bool tls_offer(SSL *ssl, unsigned versions)
{
    const char *list = protocol_lists[versions];
    return SSL_set_alpn_protos(ssl, (const unsigned char *)list, (unsigned)strlen(list)) == 0;
}

bool tls_is_http2(const SSL *ssl)
{
    const unsigned char *name;
    unsigned length;
    SSL_get0_alpn_selected(ssl, &name, &length);
    return length == 2 && memcmp(name, "h2", 2) == 0;
}

static bool make_context(SSL_CTX **context, const SSL_METHOD *method)
{
    if (!(*context = SSL_CTX_new(method)))
        return false;
    /* Many peers close without notice. HTTP's framing tells whether a message was cut. */
    SSL_CTX_set_options(*context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET | SSL_OP_IGNORE_UNEXPECTED_EOF |
                                      SSL_OP_CLEANSE_PLAINTEXT);
    SSL_CTX_set_mode(*context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    SSL_CTX_set_read_ahead(*context, 1);
    SSL_CTX_set_default_read_buffer_len(*context, SYSTEM_CALL_BYTES);
    SSL_CTX_set_session_cache_mode(*context, SSL_SESS_CACHE_OFF);
    return SSL_CTX_set_num_tickets(*context, 0) && SSL_CTX_set_min_proto_version(*context, TLS1_2_VERSION);
}

/* Returns how many certificates the PEM file held. */
static int trust(struct tls *tls, int file)
{
    BIO *unbuffered = lseek(file, 0, SEEK_SET) == 0 ? BIO_new_fd(file, BIO_NOCLOSE) : NULL;
    BIO *source = unbuffered ? BIO_push(BIO_new(BIO_f_buffer()), unbuffered) : NULL;
    int count = 0;
    for (X509 *root; source && (root = PEM_read_bio_X509_AUX(source, NULL, NULL, "")); X509_free(root))
        count += X509_STORE_add_cert(SSL_CTX_get_cert_store(tls->client), root);
    BIO_free_all(source);
    ERR_clear_error();
    return count;
}

int tls_configure(struct tls *tls, struct control_message *order, const struct network_settings *settings,
                  struct text *pem, struct error *err)
{
    const char *ca_file = settings->plan.profile.network.ca_file;
    if (!make_context(&tls->server, TLS_server_method()) || !make_context(&tls->client, TLS_client_method()))
        return error_set(err, "OpenSSL cannot be set up; check its configuration on the host");
    SSL_CTX_set_client_hello_cb(tls->server, hear_hello, NULL);
    SSL_CTX_set_alpn_select_cb(tls->server, choose_protocol, NULL);
    if (ca_file && trust(tls, order->fds[CONTROL_CA_FILE]) == 0)
        return error_set(err, "network.caFile: %s is missing, or holds no certificate in PEM form", ca_file);
    tls->host_roots = fd_take(&order->fds[CONTROL_HOST_ROOTS]);
    return authority_make(&tls->authority, &settings->body->ca_seed, &settings->rules.brokered, pem, err);
}

void tls_release(struct tls *tls)
{
    SSL_CTX_free(tls->server);
    SSL_CTX_free(tls->client);
    authority_free(&tls->authority);
    if (tls->host_roots > 0)
        close(tls->host_roots);
}

static SSL *kept_if(bool is_good, SSL *ssl)
{
    if (!is_good)
        SSL_free(ssl);
    return is_good ? ssl : NULL;
}

SSL *tls_as_server(struct tls *tls, const char *host, int socket, struct negotiation *negotiation)
{
    X509 *leaf = authority_issue(&tls->authority, host);
    SSL *ssl = leaf ? SSL_new(tls->server) : NULL;
    if (!ssl)
        return NULL;
    SSL_set_accept_state(ssl);
    return kept_if(SSL_set_fd(ssl, socket) && SSL_set_app_data(ssl, negotiation) &&
                       SSL_use_cert_and_key(ssl, leaf, tls->authority.leaf_key, NULL, 1) == 1,
                   ssl);
}

SSL *tls_as_client(struct tls *tls, const char *host, int socket)
{
    if (tls->host_roots > 0) {
        trust(tls, tls->host_roots);
        fd_close(&tls->host_roots);
    }
    SSL *ssl = tls->client ? SSL_new(tls->client) : NULL;
    if (!ssl)
        return NULL;
    SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS | X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
    SSL_set_verify(ssl, SSL_VERIFY_PEER, NULL);
    SSL_set_connect_state(ssl);
    return kept_if(SSL_set_fd(ssl, socket) && SSL_set1_host(ssl, host) && SSL_set_tlsext_host_name(ssl, host),
                   ssl);
}
