/*
 * One of a session's two sockets, with its TLS. A system call and a packet cost more than encrypting a record
 * does, so what is sent is gathered into full records, and those into large writes, until side_flush.
 */
#pragma once

#include <openssl/ssl.h>

#include "specs/base/text.h"

#define RECORD_BYTES 16384 /* the most that a TLS record holds */

struct side {
    SSL *tls;
    bool is_plain;        /* only the BIOs of `tls` are used */
    bool is_broken;       /* it has ended, and not in good order */
    bool is_deaf;         /* a write has failed, so all that is sent to it is dropped */
    bool has_no_protocol; /* it has said that it speaks none of those that we offered */
    bool is_quiet;        /* a read found nothing. None is tried until the caller clears this */
    size_t gathered;
    char record[RECORD_BYTES];
};

/* These two are positive for progress, 0 if they must wait, and -1 at the end. */
int side_shake_hands(struct side *side);
/* Returns the number of bytes, for which there must be room for RECORD_BYTES. */
int side_read(struct side *side, char *bytes);

/* Call it once, after the handshake and before anything is sent. */
must_check bool side_start_gathering(struct side *side);
/* Takes from `waiting` what there is room for. True if it took any. */
bool side_send(struct side *side, struct text *waiting);
/* Writes what was gathered. True if there was any, and now is none. */
bool side_flush(struct side *side);
bool side_is_flushed(const struct side *side);

/* Leaves it zeroed. What was gathered is lost. */
void side_free(struct side *side);
