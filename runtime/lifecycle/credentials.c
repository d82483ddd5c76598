#include "runtime/lifecycle/credentials.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

#include "libcontainer/rootfs/mount_options.h"
#include "libcontainer/rootfs/resolve.h"
#include "runtime/plan/harden.h"
#include "runtime/supervisor/broker/secret.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/path.h"

#define MAX_BUNDLE_BYTES (2 * 1024 * 1024)
#define MAX_TRUST_BYTES (8 * MAX_BUNDLE_BYTES)
#define OUR_PART "# agentrt's CA\n"

int credentials_make_placeholders(struct arena *arena, struct saved_plan *saved, struct error *err)
{
    list_each (credential, saved->profile.credentials) {
        uint64_t random[2];
        if (string_map_get(&saved->placeholders, credential->env))
            continue;
        if (getrandom(random, sizeof random, 0) != sizeof random)
            return error_errno(err, "getrandom");
        string_map_set(
            arena, &saved->placeholders, credential->env,
            arena_format(arena, PLACEHOLDER_START "%016" PRIx64 "%016" PRIx64, random[0], random[1]));
    }
    return 0;
}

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
        struct mount_options options = mount_options_parse(arena, &mount->options);
        list_each (path, paths) {
            strings_add(arena, &readable, *path);
            if (!mount_options_are_readonly(&options))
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

/* A file as the container will see it: in the last mount that covers it, or else in the image. */
static bool read_inside(struct creation *creation, const char *path, struct text *content)
{
    struct arena *arena = creation->runtime->arena;
    struct error ignored;
    const char *source = creation->config.root.path, *rest = path = path_clean(arena, path);
    list_each (mount, creation->config.mounts) {
        if (path_below(path, mount->destination)) {
            source = oci_mount_is_bind(mount) ? mount->source : NULL;
            rest = path_below(path, mount->destination);
        }
    }
    const struct source *opened = source ? sources_open(arena, &creation->sources, source, &ignored) : NULL;
    if (opened && !*rest)
        return S_ISREG(opened->status.st_mode) &&
               file_read(arena, AT_FDCWD, arena_format(arena, "/proc/self/fd/%d", opened->fd),
                         MAX_BUNDLE_BYTES, content, &ignored) == 0;
    return opened && root_read(arena, opened->fd, rest, MAX_BUNDLE_BYTES, content, &ignored) == 0;
}

static bool is_readonly(struct arena *arena, const struct oci_config *config, const char *path)
{
    bool result = config->root.readonly;
    list_each (mount, config->mounts) {
        struct mount_options options = mount_options_parse(arena, &mount->options);
        result = path_below(path, mount->destination) ? mount_options_are_readonly(&options) : result;
    }
    return result;
}

/* Certificates alone: we read with privilege, and the image chooses what. */
static void add_certificates(struct text *roots, const struct text *content)
{
    static const char begin[] = "-----BEGIN CERTIFICATE-----", end[] = "-----END CERTIFICATE-----";
    const char *last = content->bytes;
    for (const char *first; (first = strstr(last, begin)) && (last = strstr(first, end));) {
        text_add_bytes(roots, first, (size_t)(last - first) + strlen(end));
        text_add(roots, "\n");
    }
}

int credentials_gather_roots(struct creation *creation, const struct plan *plan, struct strings *places,
                             struct error *err)
{
    struct arena *arena = creation->runtime->arena;
    struct strings bundles = strings_split(arena, ROOT_BUNDLES, ' ');
    struct text roots = text_new(arena), content;
    struct error ignored;
    strings_add(arena, places, TRUST_INSIDE);
    list_each (bundle, bundles) {
        if (roots.length || !read_inside(creation, *bundle, &content))
            continue;
        add_certificates(&roots, &content);
        /* A mount point could not be replaced, as update-ca-certificates does where it may write. */
        if (is_readonly(arena, &creation->config, *bundle))
            strings_add(arena, places, *bundle);
    }
    list_each (bundle, bundles)
        if (!roots.length && file_read(arena, AT_FDCWD, *bundle, MAX_BUNDLE_BYTES, &content, &ignored) == 0)
            add_certificates(&roots, &content);
    list_each (file, plan->trusted_files) {
        size_t before = roots.length;
        if (read_inside(creation, *file, &content))
            add_certificates(&roots, &content);
        if (roots.length == before && !text_is(*file, TRUST_INSIDE))
            strings_add(arena, &creation->warnings,
                        arena_format(arena, "%s is not trusted: it is no PEM file of up to 2 MiB",
                                     text_printable(arena, *file)));
    }

    return file_create_public(creation->container.folder, TRUST_FILE, roots.bytes, roots.length, err);
}

/* In place, because the container has this very file mounted. */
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
    return 0;
}
