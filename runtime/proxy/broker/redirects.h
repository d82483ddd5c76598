/*
 * The presigned URLs that servers have redirected to. Such a URL carries a credential of its own, and often
 * lies outside the credential's paths, so we let it pass only if we saw a server hand it out. Pure.
 */
#pragma once

#include <openssl/sha.h>

#include "runtime/proxy/broker/head.h"

#define MAX_REDIRECTS 4096

/* Zeroed, it is empty. When it is full, the oldest is forgotten. */
struct redirects {
    uint8_t credentials[SHA256_DIGEST_LENGTH]; /* under which they were handed out */
    size_t count;                              /* ever added */
    uint8_t digests[MAX_REDIRECTS][SHA256_DIGEST_LENGTH];
};

/* Forgets all if a reload has changed the credentials, which may have narrowed them. */
void redirects_review(struct redirects *redirects, const char *credentials);
/* `authority` is the request's host, with its port unless that is 443. Any other response is ignored. */
void redirects_learn(struct redirects *redirects, const char *authority, const struct head *request,
                     const struct head *response);
/* Whether the request follows one of them. */
bool redirects_hold(const struct redirects *redirects, const char *authority, const struct head *request);
