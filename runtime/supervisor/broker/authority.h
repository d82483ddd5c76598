/* The CA of one network namespace. Its key never leaves this structure. */
#pragma once

#include <openssl/ssl.h>

#include "runtime/network/rules.h"
#include "specs/base/text.h"

struct authority {
    EVP_PKEY *key, *leaf_key;
    X509 *certificate;
    char name[64];
};

/*
 * Makes the certificate anew, valid for these hosts alone, and appends it to `pem`. The key and name stay,
 * so a program that read an earlier one goes on trusting the hosts in that.
 */
must_check int authority_certify(struct authority *authority, const struct allow_entries *hosts,
                                 struct text *pem, struct error *err);
/* A server's certificate, for `leaf_key`. NULL on failure. */
X509 *authority_issue(const struct authority *authority, const char *host);
/* Wipes the CA's key, and what signing has left on the stack below the caller. */
void authority_abdicate(struct authority *authority);
