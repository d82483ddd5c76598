#include "runtime/lifecycle/credentials.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "libcontainer/rootfs/mount_options.h"
#include "runtime/lifecycle/java_store.h"
#include "runtime/network/secret.h"
#include "runtime/plan/survey.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/path.h"

#define MAX_TRUST_BYTES (16 * 1024 * 1024)
#define OUR_PART "# agentrt's CA\n"

int credentials_check_files(const struct profile *profile, struct error *err)
{
    list_each (credential, profile->credentials) {
        auto_close int fd = secret_open(credential, err);
        if (fd < 0)
            return -1;
    }
    return 0;
}

/* The part of the way to `file` that lies in one of the host's paths, or NULL. */
static const char *find_within(struct arena *arena, const struct strings *sources, const char *file)
{
    struct strings way = {0};
    char resolved[PATH_MAX];
    survey_way_to(arena, file, &way);
    list_each (source, *sources)
        list_each (part, way)
            if (realpath(*source, resolved) && path_below(*part, resolved))
                return *part;
    return NULL;
}

int credentials_check_unmounted(struct arena *arena, const struct profile *profile,
                                const struct oci_config *config, struct error *err)
{
    struct strings readable = {0}, writable = {0};
    const char *found, *roots = profile->network.ca_file;
    strings_add(arena, &readable, config->root.path);
    if (!config->root.readonly)
        strings_add(arena, &writable, config->root.path);
    list_each (mount, config->mounts) {
        struct strings paths = mount_host_paths(arena, mount);
        list_each (path, paths) {
            strings_add(arena, &readable, *path);
            if (!mount_is_readonly(arena, mount))
                strings_add(arena, &writable, *path);
        }
    }
    list_each (credential, profile->credentials)
        if ((found = find_within(arena, &readable, credential->file)))
            return error_set(err, "credentials: the container has %s mounted; keep the secret elsewhere",
                             found);
    if (roots && (found = find_within(arena, &writable, roots)))
        return error_set(err, "network.caFile: the container can write to %s; keep the file elsewhere",
                         found);
    return 0;
}

static int write_java_store(const struct container *container, const char *pem, struct error *err)
{
    struct text store = java_store_make(container->runtime->arena, pem);
    auto_close int fd = openat(container->folder, JAVA_TRUST_FILE, O_WRONLY | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT)
        return 0; /* an earlier release made the container */
    if (fd < 0 || fd_write_all(fd, store.bytes, store.length) < 0 || ftruncate(fd, (off_t)store.length) < 0)
        return error_errno(err, "write the container's " JAVA_TRUST_INSIDE);
    return 0;
}

/* In place, because the container has these very files mounted. */
int credentials_trust(const struct container *container, const struct text *certificate, struct error *err)
{
    struct arena *arena = container->runtime->arena;
    struct text roots;
    auto_close int fd = openat(container->folder, TRUST_FILE, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, "open " TRUST_FILE);
    if (file_read_fd(arena, fd, MAX_TRUST_BYTES, &roots, err) < 0)
        return -1;
    const char *earlier = strstr(roots.bytes, OUR_PART),
               *ours = arena_format(arena, OUR_PART "%s", certificate->bytes);
    off_t start = earlier ? earlier - roots.bytes : (off_t)roots.length;
    if (lseek(fd, start, SEEK_SET) < 0 || fd_write_all(fd, ours, strlen(ours)) < 0 ||
        ftruncate(fd, start + (off_t)strlen(ours)) < 0)
        return error_errno(err, "write the container's " TRUST_INSIDE);
    return write_java_store(container, arena_format(arena, "%.*s%s", (int)start, roots.bytes, ours), err);
}
