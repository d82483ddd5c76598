#include "runtime/proxy/broker/authority.h"

#include <inttypes.h>
#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>
#include <stdio.h>
#include <string.h>

#define DAY (24L * 60 * 60)
#define AUTHORITY_DAYS 3650
#define LEAF_DAYS 30

struct extension {
    int id;
    const char *value;
};

/* `issuer` is NULL for the CA itself. `extensions` ends with a NULL value. */
static X509 *make(const struct authority *authority, X509 *issuer, const struct extension *extensions)
{
    X509 *certificate = X509_new();
    uint64_t serial;
    /* A leaf's subject is no host name: only its alternative name counts, and that has room for any. */
    const char *subject = issuer ? "agentrt broker" : authority->name;
    bool is_good =
        certificate && RAND_bytes((unsigned char *)&serial, sizeof serial) == 1 &&
        X509_set_version(certificate, X509_VERSION_3) &&
        ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), serial | 1) &&
        X509_gmtime_adj(X509_getm_notBefore(certificate), -DAY) &&
        X509_gmtime_adj(X509_getm_notAfter(certificate), DAY * (issuer ? LEAF_DAYS : AUTHORITY_DAYS)) &&
        X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_ASC,
                                   (const unsigned char *)subject, -1, -1, 0) &&
        X509_set_issuer_name(certificate, X509_get_subject_name(issuer ? issuer : certificate)) &&
        X509_set_pubkey(certificate, issuer ? authority->leaf_key : authority->key);

    X509V3_CTX context = {0};
    X509V3_set_ctx(&context, issuer ? issuer : certificate, certificate, NULL, NULL, 0);
    for (; is_good && extensions->value; extensions++) {
        X509_EXTENSION *extension = X509V3_EXT_nconf_nid(NULL, &context, extensions->id, extensions->value);
        is_good = extension && X509_add_ext(certificate, extension, -1);
        X509_EXTENSION_free(extension);
    }
    if (is_good && X509_sign(certificate, authority->key, EVP_sha256()))
        return certificate;
    X509_free(certificate);
    return NULL;
}

/* Host names hold no comma or colon, so none can add to this list. */
static const char *constraints_for(struct arena *arena, const struct allow_entries *hosts)
{
    struct text text = text_new(arena);
    /* A kind of name that is not mentioned is unconstrained. */
    text_add(&text, "critical,excluded;IP:0.0.0.0/0.0.0.0,excluded;IP:::/::");
    if (!hosts->count)
        text_add(&text, ",permitted;DNS:invalid");
    list_each (host, *hosts)
        text_add_format(&text, ",permitted;DNS:%s", host->name.text);
    return text.bytes;
}

static bool make_keys(struct authority *authority, const struct ca_seed *seed)
{
    /* RFC 5915's form of a P-256 key, with the seed as its number. OpenSSL works out the public half. */
    static const uint8_t head[] = {0x30, 0x31, 0x02, 0x01, 0x01, 0x04, 0x20};
    static const uint8_t curve[] = {0xa0, 0x0a, 0x06, 0x08, 0x2a, 0x86, 0x48, 0xce, 0x3d, 0x03, 0x01, 0x07};
    uint8_t encoded[sizeof head + sizeof seed->key + sizeof curve];
    memcpy(mempcpy(mempcpy(encoded, head, sizeof head), seed->key, sizeof seed->key), curve, sizeof curve);
    authority->key = d2i_PrivateKey(EVP_PKEY_EC, NULL, &(const uint8_t *){encoded}, sizeof encoded);
    snprintf(authority->name, sizeof authority->name, "agentrt CA %016" PRIx64, seed->tag);
    return authority->key && (authority->leaf_key = EVP_EC_gen("P-256"));
}

int authority_make(struct authority *authority, const struct ca_seed *seed, const struct allow_entries *hosts,
                   struct text *pem, struct error *err)
{
    const struct extension extensions[] = {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                                           {NID_key_usage, "critical,keyCertSign"},
                                           {NID_subject_key_identifier, "hash"},
                                           {NID_name_constraints, constraints_for(pem->arena, hosts)},
                                           {0}};
    X509 *certificate = make_keys(authority, seed) ? make(authority, NULL, extensions) : NULL;
    BIO *memory = BIO_new(BIO_s_mem());
    char *bytes = NULL;
    long length = certificate && memory && PEM_write_bio_X509(memory, certificate)
                      ? BIO_get_mem_data(memory, &bytes)
                      : 0;
    if (length > 0)
        text_add_bytes(pem, bytes, (size_t)length);
    BIO_free(memory);
    authority->certificate = certificate;
    return length > 0 ? 0 : error_set(err, "OpenSSL cannot make a CA with P-256 and SHA-256");
}

X509 *authority_issue(struct authority *authority, const char *host)
{
    if (authority->leaf && time(NULL) - authority->issued < DAY &&
        X509_check_host(authority->leaf, host, 0, 0, NULL) == 1)
        return authority->leaf;

    auto_arena struct arena arena = {0};
    const struct extension extensions[] = {{NID_basic_constraints, "critical,CA:FALSE"},
                                           {NID_key_usage, "critical,digitalSignature"},
                                           {NID_ext_key_usage, "serverAuth"},
                                           {NID_subject_key_identifier, "hash"},
                                           {NID_authority_key_identifier, "keyid"},
                                           {NID_subject_alt_name, arena_format(&arena, "DNS:%s", host)},
                                           {0}};
    X509_free(authority->leaf);
    authority->issued = time(NULL);
    return authority->leaf =
               authority->certificate ? make(authority, authority->certificate, extensions) : NULL;
}

void authority_free(struct authority *authority)
{
    X509_free(authority->leaf);
    X509_free(authority->certificate);
    EVP_PKEY_free(authority->leaf_key);
    EVP_PKEY_free(authority->key);
}
