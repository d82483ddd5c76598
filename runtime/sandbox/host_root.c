#include "runtime/sandbox/host_root.h"

#include <stdlib.h>

#include "runtime/isolation/host_programs.h"
#include "runtime/plan/facts.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/path.h"

/* The floor judges each like any other bind. */
#define SHOWN_SETTINGS                                                                                       \
    "/etc/alternatives /etc/ld.so.cache /etc/ssl/certs /etc/ca-certificates /etc/pki/ca-trust "              \
    "/etc/pki/tls/certs /etc/fonts"
#define LINKED_SETTINGS "/etc/localtime /etc/os-release"

/* The host's own files of these names would tell the workload about its users and its network. */
static const struct planned_file skeleton[] = {
    {FILE_DIRECTORY, .name = "root"},
    {FILE_DIRECTORY, .name = "root/var"},
    {FILE_DIRECTORY, .name = "root/var/tmp"},
    {FILE_DIRECTORY, .name = "root/etc"},
    {FILE_REGULAR, "root/etc/passwd",
     .content = "root:x:0:0::/root:/bin/sh\nagent:x:1000:1000::/home/agent:/bin/sh\n"
                "nobody:x:65534:65534::/nonexistent:/bin/false\n"},
    {FILE_REGULAR, "root/etc/group", .content = "root:x:0:\nagent:x:1000:\nnogroup:x:65534:\n"},
    {FILE_REGULAR, "root/etc/hosts", .content = SANDBOX_HOSTS},
    {FILE_REGULAR, "root/etc/resolv.conf", .content = "nameserver 127.0.0.1\n"},
};

int host_root_make(struct arena *arena, struct oci_config *config, const char **folder, struct error *err)
{
    /* In memory if possible. Not in the state root, which the floor lets no container see a part of. */
    *folder = mkdtemp(arena_string(arena, "/dev/shm/agentrt-sandbox-XXXXXX"));
    if (!*folder && !(*folder = mkdtemp(arena_string(arena, "/tmp/agentrt-sandbox-XXXXXX"))))
        return error_errno(err, "create a folder in /dev/shm or /tmp");
    config->root.path = path_from(arena, *folder, "root");

    struct planned_files files = {0};
    array_each (file, skeleton)
        *list_add(arena, &files) = *file;
    host_programs_list(arena, PROGRAM_FOLDERS " " LINKED_SETTINGS, "root", &config->mounts, &files);
    host_programs_list(arena, SHOWN_SETTINGS, NULL, &config->mounts, NULL);
    auto_close int directory = folder_ensure(*folder, 0700, err);
    return directory < 0 ? -1 : files_write(directory, &files, err);
}

int host_root_remove(const char *folder, struct error *err)
{
    auto_arena struct arena arena = {0};
    auto_close int parent = folder_ensure(path_parent(&arena, folder), 0700, err);
    return parent < 0 ? -1 : folder_remove(parent, path_last(folder), err);
}
