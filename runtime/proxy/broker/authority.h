/* The CA of one network namespace. Its key is only ever in the memory of the proxy and the supervisor. */
#pragma once

#include <openssl/ssl.h>

#include "runtime/control/message.h"
#include "runtime/network/rules.h"
#include "specs/base/text.h"

struct authority {
    EVP_PKEY *key, *leaf_key;
    X509 *certificate;
    X509 *leaf; /* the latest, since most connections are to the same host */
    time_t issued;
    char name[64];
};

/*
 * Makes a CA that is valid for these hosts alone, and appends its certificate to `pem`. One seed gives one
 * key and name, so a program that read an earlier certificate goes on trusting the hosts in that.
 */
must_check int authority_make(struct authority *authority, const struct ca_seed *seed,
                              const struct allow_entries *hosts, struct text *pem, struct error *err);
/* A server's certificate for `leaf_key`, which stays the authority's. NULL on failure. */
X509 *authority_issue(struct authority *authority, const char *host);
void authority_free(struct authority *authority);
