#include "runtime/sandbox/image/unpack.h"

#include <fcntl.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "runtime/sandbox/child.h"
#include "runtime/sandbox/image/extract.h"
#include "specs/base/clock.h"
#include "specs/base/fd.h"
#include "specs/base/library.h"
#include "specs/quantity.h"

#define CHUNK_BYTES (128 * 1024)
#define PROGRESS_MILLISECONDS 100
/* What is left to the rest of the host: a twentieth of the file system, and at most these. */
#define SPARE_BYTES (UINT64_C(1) << 30)
#define SPARE_FILES UINT64_C(100000)
#define CLEAR_LINE "\r\033[K"

/* clang-format off */
#define DIGEST_FUNCTIONS(X) \
    X(OPENSSL_init_crypto) X(EVP_MD_CTX_new) X(EVP_MD_CTX_free) X(EVP_sha256) X(EVP_DigestInit_ex) \
    X(EVP_DigestUpdate) X(EVP_DigestFinal_ex)
/* clang-format on */
#define QUOTED(number) #number
#define CRYPTO_LIBRARY(version) "libcrypto.so." QUOTED(version)

static struct {
    DIGEST_FUNCTIONS(LIBRARY_MEMBER)
} crypto;

static void free_hash(EVP_MD_CTX **hash)
{
    if (*hash)
        crypto.EVP_MD_CTX_free(*hash);
}
#define auto_hash __attribute__((cleanup(free_hash)))

static int begin_hash(EVP_MD_CTX **hash, struct error *err)
{
#define SYMBOL(name) LIBRARY_SYMBOL(crypto, name),
    const struct library_symbol symbols[] = {DIGEST_FUNCTIONS(SYMBOL)};
    if (library_load(CRYPTO_LIBRARY(OPENSSL_SHLIB_VERSION), symbols, array_length(symbols), err) < 0)
        return -1;
    /*
     * The host's openssl.cnf may be for another OpenSSL than the one that the self-contained archive brings.
     * And by the time that we exit, our seccomp filter would forbid the library's clean-up.
     */
    crypto.OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, NULL);
    *hash = crypto.EVP_MD_CTX_new();
    return *hash && crypto.EVP_DigestInit_ex(*hash, crypto.EVP_sha256(), NULL)
               ? 0
               : error_set(err, "OpenSSL has no SHA-256");
}

/* If this or an update has failed, the result matches no digest. */
static const char *end_hash(struct arena *arena, EVP_MD_CTX *hash)
{
    unsigned char bytes[EVP_MAX_MD_SIZE];
    unsigned length = 0;
    struct text digits = text_new(arena);
    crypto.EVP_DigestFinal_ex(hash, bytes, &length);
    for (unsigned i = 0; i < length; i++)
        text_add_format(&digits, "%02x", bytes[i]);
    return digits.bytes;
}

const char *unpack_digest_of(const struct text *text, struct error *err)
{
    auto_hash EVP_MD_CTX *hash = NULL;
    if (begin_hash(&hash, err) < 0)
        return NULL;
    crypto.EVP_DigestUpdate(hash, text->bytes, text->length);
    return end_hash(text->arena, hash);
}

/* The child that decompresses shares the archive's position with us. A pipe has none. */
static void show_progress(const struct unpack_request *request)
{
    auto_arena struct arena arena = {0};
    struct stat status;
    off_t position = lseek(request->archive, 0, SEEK_CUR);
    bool has_size = position >= 0 && fstat(request->archive, &status) == 0 && status.st_size > 0;
    dprintf(STDERR_FILENO, CLEAR_LINE "agentrt: %s: %s%s", request->title,
            has_size ? arena_format(&arena, "%.0f%%, ", 100 * (double)position / (double)status.st_size) : "",
            quantity_format_rough_size(&arena, *request->bytes));
}

static int check_room(const struct unpack_request *request, struct error *err)
{
    struct statvfs system;
    if (*request->bytes > MAX_IMAGE_BYTES)
        return error_set(err, "it unpacks to more than %d GiB", MAX_IMAGE_GIB);
    if (fstatvfs(request->top, &system) == 0 &&
        (system.f_bavail * system.f_frsize < MIN(SPARE_BYTES, system.f_blocks * system.f_frsize / 20) ||
         system.f_favail < MIN(SPARE_FILES, system.f_files / 20)))
        return error_set(err, "the disk is nearly full; free some space, as with \"agentrt sandbox prune\"");
    return 0;
}

enum {
    PASSED_ALL,
    WRITER_ENDED
};

static int pass_on(const struct unpack_request *request, int from, int to, EVP_MD_CTX *hash,
                   struct error *err)
{
    static char chunk[CHUNK_BYTES];
    uint64_t next_progress = isatty(STDERR_FILENO) ? 0 : UINT64_MAX;
    for (;;) {
        ssize_t length = TEMP_FAILURE_RETRY(read(from, chunk, sizeof chunk));
        if (length <= 0)
            return length < 0 ? error_errno(err, "read it") : PASSED_ALL;
        *request->bytes += (size_t)length;
        if (check_room(request, err) < 0)
            return -1;
        if (hash)
            crypto.EVP_DigestUpdate(hash, chunk, (size_t)length);
        for (ssize_t done = 0, sent; done < length; done += sent)
            if ((sent = TEMP_FAILURE_RETRY(send(to, chunk + done, (size_t)(length - done), MSG_NOSIGNAL))) <
                0)
                return WRITER_ENDED;
        if (clock_milliseconds() >= next_progress) {
            show_progress(request);
            next_progress = clock_milliseconds() + PROGRESS_MILLISECONDS;
        }
    }
}

/* Returns our end of the child's input or output. */
static int start(const struct unpack_request *request, child_job *job, struct child *child, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "%s", child->what);
    auto_close int ours = ends[0], theirs = ends[1];
    /* One way only: we read nothing from the child that writes files, and send nothing to the other. */
    shutdown(ours, job == extract_files ? SHUT_RD : SHUT_WR);
    struct extraction extraction =
        job == extract_files ? (struct extraction){request->top, theirs, -1, request->digest != NULL}
                             : (struct extraction){request->top, request->archive, theirs, false};
    return child_start(child, job, &extraction, err) < 0 ? -1 : fd_take(&ours);
}

int unpack_archive(const struct unpack_request *request, struct error *err)
{
    auto_arena struct arena arena = {0};
    auto_hash EVP_MD_CTX *hash = NULL;
    struct child reader = {.what = "decompress"}, writer = {.what = "write the files"};
    int from =
        request->digest && begin_hash(&hash, err) < 0 ? -1 : start(request, extract_decompress, &reader, err);
    if (from < 0)
        return -1;
    int to = start(request, extract_files, &writer, err);
    bool has_writer = to >= 0;
    int passed = has_writer ? pass_on(request, from, to, hash, err) : -1;
    fd_close(&from);
    fd_close(&to);

    /* Whichever fails first makes the others fail too. Its error is the one to tell. */
    struct error unread;
    bool is_read = child_await(&reader, passed == PASSED_ALL ? err : &unread) == 0;
    bool is_writers_turn = passed == WRITER_ENDED || (passed == PASSED_ALL && is_read);
    bool is_written = has_writer && child_await(&writer, is_writers_turn ? err : &unread) == 0;
    if (isatty(STDERR_FILENO))
        dprintf(STDERR_FILENO, CLEAR_LINE);
    if (!is_writers_turn || !is_written)
        return -1;
    if (passed != PASSED_ALL || (hash && !text_is(end_hash(&arena, hash), request->digest)))
        return error_set(err, "its content is not what the image's config says; get the image again");
    return 0;
}
