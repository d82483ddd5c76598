#include "runtime/network/secret.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "specs/base/fd.h"

int secret_open(const struct profile_credential *credential, struct error *err)
{
    struct stat status;
    auto_close int fd = open(credential->file, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_errno(err, "credential %s: %s", credential->env, credential->file);
    if (!S_ISREG(status.st_mode))
        return error_set(err, "credential %s: %s is not a regular file", credential->env, credential->file);
    if ((status.st_uid != 0 && status.st_uid != geteuid()) || status.st_mode & 077)
        return error_set(
            err,
            "credential %s: others have access to %s; it must be owned by you or root, and closed to everyone else (chmod 600)",
            credential->env, credential->file);
    return fd_take(&fd);
}

static int read_value(const struct profile_credential *credential, char *text, size_t capacity,
                      struct error *err)
{
    auto_close int fd = secret_open(credential, err);
    if (fd < 0)
        return -1;
    ssize_t length = pread(fd, text, capacity - 1, 0), visible = 0;
    if (length < 0)
        return error_errno(err, "credential %s: read %s", credential->env, credential->file);
    length -= length > 0 && text[length - 1] == '\n';
    length -= length > 0 && text[length - 1] == '\r';
    text[length] = '\0';
    while (text[visible] > ' ' && text[visible] <= '~')
        visible++;
    if (visible != length || length < MIN_SECRET_BYTES || length > MAX_SECRET_BYTES)
        return error_set(err,
                         "credential %s: %s must hold one line of %d to %d ASCII characters, with no space",
                         credential->env, credential->file, MIN_SECRET_BYTES, MAX_SECRET_BYTES);
    return 0;
}

const char *secret_read(struct arena *arena, const struct profile_credential *credential, struct error *err)
{
    const size_t capacity = MAX_SECRET_BYTES + sizeof "\r\n" + 1; /* so that a longer one shows */
    char *text = arena_alloc(arena, capacity, 1);
    return read_value(credential, text, capacity, err) < 0 ? NULL : text;
}
