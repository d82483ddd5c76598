#include "libcontainer/ns/sysctl.h"

#include <linux/openat2.h>

#include "libcontainer/rootfs/procfs.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/path.h"

/* As sysctl(8): the first separator says which one is meant, so "net.ipv4.conf.eth0/1" has a dot in it. */
static const char *key_path(struct arena *arena, const char *key)
{
    char *path = arena_string(arena, key);
    if (key[strcspn(key, "./")] == '.')
        for (char *c = path; *c; c++)
            *c = (char)(*c == '.' ? '/' : *c == '/' ? '.' : *c);
    return path_clean(arena, path) + 1;
}

static const char *namespace_of(const char *path)
{
    if (text_after(path, "fs/mqueue/") ||
        text_is_one_of(path,
                       "kernel/msgmax kernel/msgmnb kernel/msgmni kernel/sem kernel/shmall kernel/shmmax "
                       "kernel/shmmni kernel/shm_rmid_forced"))
        return "ipc";
    if (text_is(path, "kernel/domainname"))
        return "uts";
    return text_after(path, "net/") ? "network" : text_after(path, "user/") ? "user" : NULL;
}

int sysctl_check(const struct oci_config *config, const struct namespaces *namespaces, struct error *err)
{
    auto_arena struct arena arena = {0};
    list_each (setting, config->linux.sysctl) {
        const struct namespace_kind *kind = namespace_kind(namespace_of(key_path(&arena, setting->key)));
        if (!kind)
            return error_set(err, "linux.sysctl: %.200s would change the host; set it there", setting->key);
        int joined = namespaces->joined[kind - namespace_kinds];
        if (!(namespaces->new_flags & kind->flag) && (joined < 0 || namespace_is_of(joined, kind, 0)))
            return error_set(
                err, "linux.sysctl: %.200s would change the host; give the container its own %s namespace",
                setting->key, kind->type);
    }
    return 0;
}

int sysctl_apply(const struct string_map *settings, struct error *err)
{
    if (settings->count == 0)
        return 0;
    auto_arena struct arena arena = {0};
    auto_close int procfs = procfs_open(err);
    if (procfs < 0)
        return -1;
    list_each (setting, *settings) {
        const char *path = arena_format(&arena, "sys/%s", key_path(&arena, setting->key));
        auto_close int fd =
            fd_open(procfs, path, O_WRONLY, RESOLVE_BENEATH | RESOLVE_NO_XDEV | RESOLVE_NO_SYMLINKS);
        if (fd < 0 || fd_write_all(fd, setting->value, strlen(setting->value)) < 0)
            return error_errno(err, "linux.sysctl: set %.200s to \"%.200s\"", setting->key, setting->value);
    }
    return 0;
}
