#include "runtime/proxy/broker/side.h"

#include <openssl/err.h>
#include <sys/param.h>

#include "runtime/proxy/broker/tls.h"

/* Given the result of an SSL call: the same if it is progress, 0 if it must wait, and -1 at the end. */
static int outcome(struct side *side, int result)
{
    int code = SSL_get_error(side->tls, result);
    side->has_no_protocol = ERR_GET_REASON(ERR_peek_error()) == SSL_R_TLSV1_ALERT_NO_APPLICATION_PROTOCOL;
    ERR_clear_error();
    side->is_broken = side->is_broken || code == SSL_ERROR_SYSCALL || code == SSL_ERROR_SSL;
    bool must_wait =
        code == SSL_ERROR_WANT_READ || code == SSL_ERROR_WANT_WRITE || code == SSL_ERROR_WANT_CLIENT_HELLO_CB;
    return result > 0 ? result : must_wait ? 0 : -1;
}

/* The same for a call on one of its BIOs. */
static int plain_outcome(struct side *side, BIO *bio, int result)
{
    if (result > 0 || BIO_should_retry(bio))
        return result > 0 ? result : 0;
    side->is_broken = side->is_broken || result < 0;
    return -1;
}

int side_shake_hands(struct side *side)
{
    if (side->is_plain)
        return 1;
    ERR_clear_error();
    return outcome(side, SSL_do_handshake(side->tls));
}

int side_read(struct side *side, char *bytes)
{
    if (side->is_quiet)
        return 0;
    BIO *bio = SSL_get_rbio(side->tls);
    int length = side->is_plain ? plain_outcome(side, bio, BIO_read(bio, bytes, RECORD_BYTES))
                                : outcome(side, SSL_read(side->tls, bytes, RECORD_BYTES));
    side->is_quiet = length == 0;
    return length;
}

bool side_start_gathering(struct side *side)
{
    BIO *below = SSL_get_wbio(side->tls), *buffer = BIO_new(BIO_f_buffer());
    if (!buffer || BIO_set_write_buffer_size(buffer, SYSTEM_CALL_BYTES) <= 0 || !BIO_up_ref(below)) {
        BIO_free(buffer);
        return false;
    }
    SSL_set0_wbio(side->tls, BIO_push(buffer, below));
    return true;
}

/* True if `record` is empty afterwards. */
static bool write_record(struct side *side)
{
    BIO *bio = SSL_get_wbio(side->tls);
    while (side->gathered && !side->is_deaf) {
        int length = (int)side->gathered;
        int written = side->is_plain ? plain_outcome(side, bio, BIO_write(bio, side->record, length))
                                     : outcome(side, SSL_write(side->tls, side->record, length));
        if (written == 0)
            return false;
        side->is_deaf = written < 0;
        if (written > 0)
            memmove(side->record, side->record + written, side->gathered -= (size_t)written);
    }
    side->gathered = 0;
    return true;
}

bool side_send(struct side *side, struct text *waiting)
{
    size_t taken = 0;
    while (taken < waiting->length && (side->gathered < RECORD_BYTES || write_record(side))) {
        size_t step = MIN(waiting->length - taken, RECORD_BYTES - side->gathered);
        memcpy(side->record + side->gathered, waiting->bytes + taken, step);
        side->gathered += step;
        taken += step;
    }
    if (taken)
        text_drop(waiting, taken);
    return taken > 0;
}

bool side_is_flushed(const struct side *side)
{
    return !side->tls || side->is_deaf || (!side->gathered && BIO_wpending(SSL_get_wbio(side->tls)) <= 0);
}

bool side_flush(struct side *side)
{
    if (side_is_flushed(side) || !write_record(side))
        return false;
    BIO *bio = SSL_get_wbio(side->tls);
    side->is_deaf = side->is_deaf || plain_outcome(side, bio, BIO_flush(bio)) < 0;
    return side_is_flushed(side);
}

void side_free(struct side *side)
{
    SSL_free(side->tls);
    explicit_bzero(side, sizeof *side); /* a request in `record` holds a real value */
}
