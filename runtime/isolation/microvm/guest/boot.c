/* From a bare kernel to a machine that can run a container. */
#include <errno.h>
#include <fnmatch.h>
#include <poll.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runtime/isolation/microvm/guest/guest.h"
#include "runtime/isolation/microvm/job.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/step.h"

#define PORT_ATTEMPTS 2000
#define PORT_PAUSE_US 5000

struct boot {
    int port;
    struct arena arena;
};

STEP_TYPE(boot_step, boot);

static int mount_at(const char *source, const char *path, const char *type, unsigned long flags,
                    struct error *err)
{
    if ((mkdir(path, 0755) < 0 && errno != EEXIST) || mount(source, path, type, flags, NULL) < 0)
        return error_errno(err, "mount %s", path);
    return 0;
}

/* pivot_root refuses to leave the initramfs itself, but not a bind of it. */
static int replace_root(struct boot *boot, struct error *err)
{
    (void)boot;
    if (mount_at("/", "/root", NULL, MS_BIND, err) < 0)
        return -1;
    if (chdir("/root") < 0 || mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0 || chdir("/") < 0)
        return error_errno(err, "move it");
    return 0;
}

static int mount_kernel_files(struct boot *boot, struct error *err)
{
    (void)boot;
    static const struct string_entry mounts[] = {
        {"/proc", "proc"}, {"/sys", "sysfs"}, {"/dev", "devtmpfs"}, {"/sys/fs/cgroup", "cgroup2"}};
    array_each (entry, mounts)
        if (mount_at(entry->value, entry->key, entry->value, MS_NOSUID, err) < 0)
            return -1;
    /* Exempt this init from the out-of-memory killer, so that the kernel kills the workload instead. */
    return file_write(AT_FDCWD, "/proc/self/oom_score_adj", "-1000", err);
}

/* Sorted. Not by glob, which cannot be linked statically. */
static struct strings find(struct arena *arena, const char *folder, const char *pattern)
{
    struct strings paths = {0};
    auto_closedir DIR *listing = fd_list(AT_FDCWD, folder);
    for (struct dirent *entry; listing && (entry = fd_list_next(listing));)
        if (fnmatch(pattern, entry->d_name, 0) == 0)
            strings_add_format(arena, &paths, "%s/%s", folder, entry->d_name);
    strings_sort(&paths);
    return paths;
}

static int load_modules(struct boot *boot, struct error *err)
{
    struct strings paths = find(&boot->arena, "/modules", "*.ko");
    list_each (path, paths) {
        auto_close int module = open(*path, O_RDONLY | O_CLOEXEC);
        if (module < 0 || syscall(SYS_finit_module, module, "", 0) < 0)
            return error_errno(err, "%s", *path);
    }
    return 0;
}

static int mount_share(struct boot *boot, struct error *err)
{
    (void)boot;
    if (mount_at(JOB_SHARE_TAG, SHARED_TREE, "virtiofs", MS_NOSUID | MS_NODEV, err) < 0)
        return -1;
    return guest_trim_cache(err);
}

static int start_network(struct boot *boot, struct error *err)
{
    (void)boot;
    return guest_network_up(err) < 0 ? -1 : guest_forward_dns(err);
}

/*
 * Wait for the serial port. It appears some time after its driver is loaded, and the host connects to it
 * later still.
 */
static int open_port(struct boot *boot, struct error *err)
{
    for (int attempt = 0; attempt < PORT_ATTEMPTS; attempt++, usleep(PORT_PAUSE_US)) {
        struct strings found = find(&boot->arena, "/dev", "vport*p" JOB_PORT_NUMBER);
        if (boot->port < 0 && found.count)
            boot->port = open(found.items[0], O_RDWR | O_NONBLOCK | O_CLOEXEC);
        struct pollfd watch = {boot->port, POLLIN, 0};
        if (poll(&watch, 1, 0) > 0 && watch.revents == POLLIN)
            return 0;
    }
    return error_set(err, "it did not appear");
}

static const struct boot_step boot_steps[] = {
    {"replace the root", replace_root},   {"mount the kernel's files", mount_kernel_files},
    {"load modules", load_modules},       {"mount the shared tree", mount_share},
    {"start the network", start_network}, {"open the serial port", open_port},
};

int guest_boot(struct error *err)
{
    struct boot boot = {.port = -1};
    int result = steps_run(boot_steps, &boot, err);
    arena_free(&boot.arena);
    return result < 0 ? -1 : boot.port;
}
