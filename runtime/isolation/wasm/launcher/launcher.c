/* Runs in the outer root, as the workload's user: decides what the module is granted, then becomes wasmer. */
#include <errno.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <unistd.h>

#include "runtime/isolation/wasm/launcher/package.h"
#include "runtime/isolation/wasm/wasm.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/path.h"

/* The module does not get these: they would describe wasmer's process, and wasmer has a /dev of its own. */
#define WITHHELD "proc sys dev"

/* No cache, because that holds native code. Few threads, because they count towards the limit on pids. */
#define WASMER_OPTIONS "run --quiet --disable-cache --no-tty --compiler-threads=2"
#define WASMER_ENVIRONMENT "WASMER_DIR=/ TOKIO_WORKER_THREADS=2 LD_PRELOAD=/" PRELOAD

struct command {
    struct arena *arena;
    struct strings args;
    struct landlock_plan landlock;
};

static void add_volume(struct command *command, const char *source, const char *name)
{
    strings_add_format(command->arena, &command->args, "--volume=%s:/%s", source, name);
}

/*
 * Resolves a symlink such as /lib. It must stay in the root's own mount, which is read-only, so that its
 * target cannot change later.
 */
static const char *follow_link(struct arena *arena, int root, const char *name)
{
    auto_close int folder = fd_open(root, name, O_PATH | O_DIRECTORY, RESOLVE_IN_ROOT | RESOLVE_NO_XDEV);
    const char *path = folder < 0 ? NULL : fd_path(arena, folder);
    return text_is(path, WORKLOAD_ROOT) ? NULL : path;
}

static int grant_entry(struct command *command, int root, const char *name, struct error *err)
{
    struct stat status;
    const char *source = path_from(command->arena, WORKLOAD_ROOT, name);
    if (fstatat(root, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return error_errno(err, "stat /%s", name);
    if (S_ISLNK(status.st_mode))
        source = follow_link(command->arena, root, name);
    else
        strings_add(command->arena, &command->landlock.writable, source);
    if (!source || !(S_ISDIR(status.st_mode) || S_ISLNK(status.st_mode)))
        return 0;
    if (strchr(source, ':') || strchr(name, ':') || !text_is_utf8(source) || !text_is_utf8(name))
        return error_set(err, "wasmer cannot be given the folder /%s; use a UTF-8 name with no colon", name);
    add_volume(command, source, name);
    return 0;
}

/* Of a volume at /, wasmer shows only the files. So each folder there is a volume too, listed first. */
static int grant_tree(struct command *command, int root, struct error *err)
{
    auto_closedir DIR *listing = fd_list(root, ".");
    if (!listing)
        return error_errno(err, "list the container's root");
    for (struct dirent *entry; (entry = fd_list_next(listing));)
        if (!text_is_one_of(entry->d_name, WITHHELD) && grant_entry(command, root, entry->d_name, err) < 0)
            return -1;
    add_volume(command, WORKLOAD_ROOT, "");
    return 0;
}

static int check_text(const struct oci_process *process, struct error *err)
{
    list_each (argument, process->args)
        if (!text_is_utf8(*argument))
            return error_set(err, "argument %zu is not UTF-8, which WASI needs",
                             list_index(process->args, argument));
    list_each (entry, process->env)
        if (!text_is_utf8(*entry))
            return error_set(err, "the variable %.*s is not UTF-8, which WASI needs",
                             (int)strcspn(*entry, "="), *entry);
    return 0;
}

static int become_wasmer(struct arena *arena, const char *wasmer, const struct oci_process *process,
                         struct error *err)
{
    struct command command = {arena, .args = strings_split(arena, "wasmer " WASMER_OPTIONS, ' ')};
    struct strings environment = strings_split(arena, WASMER_ENVIRONMENT, ' ');
    const char *package;
    auto_close int root = open(WORKLOAD_ROOT, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (root < 0)
        return error_errno(err, "open " WORKLOAD_ROOT);
    if (check_text(process, err) < 0 || package_make(arena, root, process, &package, err) < 0 ||
        grant_tree(&command, root, err) < 0)
        return -1;
    strings_add(arena, &command.args, package);
    strings_add(arena, &command.args, "--");
    for (size_t i = 1; i < process->args.count; i++)
        strings_add(arena, &command.args, process->args.items[i]);

    /* Should wasmer follow a link astray, neither /proc/self/mem nor a package can be written to. */
    if (landlock_version() > 0 && landlock_restrict(&command.landlock, STDERR_FILENO + 1, err) < 0)
        return -1;
    execve(wasmer, strings_vector(arena, &command.args), strings_vector(arena, &environment));
    return error_errno(err, "start %s", wasmer);
}

int wasm_launcher_main(int argc, char **argv)
{
    auto_arena struct arena arena = {0};
    struct oci_process process = {0};
    struct error err;
    if (argc < 3) {
        fputs("usage: agentrt-wasm WASMER MODULE [ARGUMENT...]\n", stderr);
        return 2;
    }
    for (int i = 2; i < argc; i++)
        strings_add(&arena, &process.args, argv[i]);
    for (char **entry = environ; *entry; entry++)
        if (text_after(*entry, MODULE_VARIABLE))
            strings_add(&arena, &process.env, text_after(*entry, MODULE_VARIABLE));
    become_wasmer(&arena, argv[1], &process, &err);
    error_prepend(&err, "exec %s", argv[2]);
    fprintf(stderr, "agentrt: %s\n", text_printable(&arena, err.message));
    return err.code == ENOENT ? 127 : 126;
}
