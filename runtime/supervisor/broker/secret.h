/* A credential's file. */
#pragma once

#include "specs/policy.h"

#define MIN_SECRET_BYTES 8 /* a shorter one would be found in every response */
#define MAX_SECRET_BYTES 8192

struct secret {
    char text[MAX_SECRET_BYTES + sizeof "\r\n" + 1];
};

/* Fails unless no one else can read or change it. Reads nothing, so the runtime may call it. */
must_check int secret_open(const struct profile_credential *credential, struct error *err);
must_check int secret_read(const struct profile_credential *credential, int fd, struct secret *secret,
                           struct error *err);
