/* libcriu, which starts the criu program and talks to it. Only checkpoint, restore and doctor load it. */
#pragma once

#include "runtime/checkpoint/checkpoint.h"
#include "specs/base/error.h"
#include "specs/base/list.h"

/* Its interface at soname 2. Declared here, so that building needs neither CRIU nor protobuf-c. */
/* clang-format off */
#define CRIU_FUNCTIONS(X) \
    X(int, criu_init_opts, void) \
    X(int, criu_set_service_binary, const char *path) \
    X(void, criu_set_images_dir_fd, int fd) \
    X(void, criu_set_work_dir_fd, int fd) \
    X(int, criu_set_log_file, const char *name) \
    X(void, criu_set_log_level, int level) \
    X(void, criu_set_manage_cgroups_mode, int mode) \
    X(void, criu_set_tcp_established, bool value) \
    X(void, criu_set_file_locks, bool value) \
    X(int, criu_add_ext_mount, const char *key, const char *value) \
    X(void, criu_set_pid, int pid) \
    X(void, criu_set_leave_running, bool value) \
    X(int, criu_set_freeze_cgroup, const char *folder) \
    X(int, criu_add_external, const char *key) \
    X(int, criu_dump, void) \
    X(int, criu_set_root, const char *path) \
    X(void, criu_set_mntns_compat_mode, bool value) \
    X(int, criu_add_inherit_fd, int fd, const char *key) \
    X(void, criu_set_notify_cb, int (*callback)(char *action, void *notice)) \
    X(int, criu_notify_pid, void *notice) \
    X(int, criu_restore_child, void)
/* clang-format on */

#define CRIU_MEMBER(result, name, ...) result (*name)(__VA_ARGS__);
struct criu {
    CRIU_FUNCTIONS(CRIU_MEMBER)
};

/* The program's path, or NULL. */
const char *criu_find(struct arena *arena, struct error *err);
/* Whether the program is there, and the library loads. */
must_check int criu_check(struct arena *arena, struct error *err);
/* Loads it, and sets what dump and restore share. `log` is a name in the work folder. */
must_check int criu_begin(struct arena *arena, struct criu *criu, const struct checkpoint *checkpoint,
                          const char *log, struct error *err);
/* Calls criu_dump or criu_restore_child. A failure is told in the words of CRIU's log. */
must_check int criu_perform(struct arena *arena, int (*action)(void), const struct checkpoint *checkpoint,
                            const char *log, struct error *err);
/* The name, in the checkpoint, of the mount at that index of the manifest's list. */
const char *criu_mount_key(struct arena *arena, size_t index);
