#include "runtime/isolation/wasm/launcher/package.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "libcontainer/rootfs/resolve.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/path.h"

#define PACKAGES "/tmp" /* the outer root's, which no module sees */
#define MODULE_FILE "module.wasm"

/* The magic number, and version 1: a core module, not a component. */
static const char module_header[8] = {0, 'a', 's', 'm', 1, 0, 0, 0};

/* Images seldom mark a module as executable, so reading it is enough. A noexec mount still counts. */
static int open_module(struct arena *arena, int root, const char *path)
{
    struct stat status;
    struct statvfs mount;
    auto_close int found = root_open(root, path, 0);
    if (found < 0 || fstat(found, &status) < 0 || fstatvfs(found, &mount) < 0)
        return -1;
    errno = EACCES;
    if (!S_ISREG(status.st_mode) || mount.f_flag & ST_NOEXEC)
        return -1;
    return open(arena_format(arena, "/proc/self/fd/%d", found), O_RDONLY | O_CLOEXEC);
}

static int find_module(struct arena *arena, int root, const struct oci_process *process, struct error *err)
{
    const char *name = process->args.items[0], *search = oci_env_get(process, "PATH");
    int module;
    if (strchr(name, '/'))
        return (module = open_module(arena, root, name)) < 0 ? error_errno(err, "open") : module;
    split_each (folder, arena, search ? search : USUAL_PATH, ':')
        if ((module = open_module(arena, root, path_from(arena, folder, name))) >= 0)
            return module;
    return error_code(err, ENOENT, "search $PATH");
}

/* The header that is written is the one that was checked, whatever happens to the file meanwhile. */
static int copy_module(int module, int folder, struct error *err)
{
    char header[sizeof module_header];
    if (read(module, header, sizeof header) != sizeof header ||
        memcmp(header, module_header, sizeof header) != 0)
        return error_set(err,
                         "not a WebAssembly module; the tier wasm runs only those, built for WASI preview 1");
    auto_close int copy = openat(folder, MODULE_FILE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0400);
    if (copy < 0 || fd_write_all(copy, header, sizeof header) < 0 || fd_copy(module, copy) < 0)
        return error_errno(err, "copy the module");
    return 0;
}

static void add_quoted(struct text *manifest, const char *text)
{
    text_add(manifest, "\"");
    for (; *text; text++)
        if ((unsigned char)*text < ' ' || strchr("\"\\\x7f", *text))
            text_add_format(manifest, "\\u%04x", *text);
        else
            text_add_bytes(manifest, text, 1);
    text_add(manifest, "\"");
}

static int write_manifest(struct arena *arena, int folder, const struct oci_process *process,
                          struct error *err)
{
    struct text manifest = text_new(arena);
    text_add(&manifest, "[[module]]\nname = 'module'\nsource = '" MODULE_FILE "'\n"
                        "[[command]]\nmodule = 'module'\nrunner = 'wasi'\nname = ");
    add_quoted(&manifest, process->args.items[0]);
    text_add(&manifest, "\n[command.annotations.wasi]\nenv = [");
    list_each (entry, process->env) {
        add_quoted(&manifest, *entry);
        text_add(&manifest, ",");
    }
    text_add(&manifest, "]\n");
    return file_replace(folder, "wasmer.toml", manifest.bytes, manifest.length, 0400, err);
}

/* Each package takes up the container's memory, and is named after the pid of the wasmer that uses it. */
static void remove_ended_packages(void)
{
    auto_closedir DIR *listing = fd_list(AT_FDCWD, PACKAGES);
    for (struct dirent *entry; listing && (entry = fd_list_next(listing));) {
        pid_t owner = (pid_t)strtol(entry->d_name, NULL, 10);
        if (owner > 0 && kill(owner, 0) < 0 && errno == ESRCH)
            ignore_result(
                folder_remove(dirfd(listing), entry->d_name, UNREAD_ERROR)); /* it may be another user's */
    }
}

int package_make(struct arena *arena, int root, const struct oci_process *process, const char **folder,
                 struct error *err)
{
    auto_close int module = find_module(arena, root, process, err);
    if (module < 0)
        return -1;
    remove_ended_packages();
    *folder = mkdtemp(arena_format(arena, PACKAGES "/%d.XXXXXX", getpid()));
    auto_close int package = *folder ? open(*folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (package < 0)
        return error_errno(err, "make a folder for the module");
    return copy_module(module, package, err) < 0 ? -1 : write_manifest(arena, package, process, err);
}
