#include "runtime/sandbox/host_root.h"

#include <stdlib.h>
#include <unistd.h>

#include "runtime/isolation/host_programs.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/path.h"

/* The floor judges each like any other bind. */
#define SHOWN_SETTINGS                                                                                       \
    "/etc/alternatives /etc/ld.so.cache /etc/ssl/certs /etc/ca-certificates /etc/pki/ca-trust "              \
    "/etc/pki/tls/certs /etc/fonts"
#define LINKED_SETTINGS "/etc/localtime /etc/os-release"

/* The host's own would name its users and its network. */
static const struct string_entry written_files[] = {
    {"etc/passwd", "root:x:0:0::/root:/bin/sh\nagent:x:1000:1000::/home/agent:/bin/sh\n"
                   "nobody:x:65534:65534::/nonexistent:/bin/false\n"},
    {"etc/group", "root:x:0:\nagent:x:1000:\nnogroup:x:65534:\n"},
    {"etc/hosts", SANDBOX_HOSTS},
    {"etc/resolv.conf", "nameserver 127.0.0.1\n"},
};

static int fill(struct arena *arena, struct oci_config *config, struct error *err)
{
    auto_close int root = folder_ensure(config->root.path, 0755, err);
    if (root < 0)
        return -1;
    if (mkdirat(root, "etc", 0755) < 0 || mkdirat(root, "var", 0755) < 0 ||
        mkdirat(root, "var/tmp", 0755) < 0)
        return error_errno(err, "fill %s", config->root.path);
    array_each (file, written_files)
        if (file_create_public(root, file->key, file->value, strlen(file->value), err) < 0)
            return -1;
    if (host_programs_show(arena, config, root, PROGRAM_FOLDERS " " LINKED_SETTINGS, err) < 0)
        return -1;
    struct strings paths = strings_split(arena, SHOWN_SETTINGS, ' ');
    list_each (path, paths)
        host_path_show(arena, config, *path);
    return 0;
}

int host_root_make(struct arena *arena, struct oci_config *config, const char **folder, struct error *err)
{
    /* In memory if possible. Not in the state root, which the floor lets no container see a part of. */
    *folder = mkdtemp(arena_string(arena, "/dev/shm/agentrt-sandbox-XXXXXX"));
    if (!*folder && !(*folder = mkdtemp(arena_string(arena, "/tmp/agentrt-sandbox-XXXXXX"))))
        return error_errno(err, "create a folder in /dev/shm or /tmp");
    config->root.path = path_from(arena, *folder, "root");
    mode_t mask = umask(022);
    int result = fill(arena, config, err);
    umask(mask);
    return result;
}

int host_root_remove(const char *folder, struct error *err)
{
    auto_arena struct arena arena = {0};
    auto_close int parent = folder_ensure(path_parent(&arena, folder), 0700, err);
    return parent < 0 ? -1 : folder_remove(parent, path_last(folder), err);
}
