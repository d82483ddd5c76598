#include "runtime/sandbox/agent_install.h"

#include <stdlib.h>
#include <unistd.h>

#include "runtime/isolation/host_programs.h"
#include "runtime/sandbox/here.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/path.h"

#define SCRIPT_BYTES 8192
/* A directory with one of these is a whole install: a Python environment, or Codex's standalone package. */
#define INSTALL_MARKERS "pyvenv.cfg codex-package.json"
/* Of any other prefix, such as nvm's, only these are shown. Its etc/npmrc can hold a token. */
#define PREFIX_PARTS "bin lib libexec include"

static bool is_system_path(struct arena *arena, const char *path)
{
    split_each (folder, arena, PROGRAM_FOLDERS " /etc/alternatives", ' ')
        if (path_below(path, folder))
            return true;
    return false;
}

static bool leads_through(struct arena *arena, const char *path, const struct strings *folders)
{
    struct strings way = {0};
    strings_add(arena, &way, file_resolve(arena, path, &way));
    list_each (step, way)
        list_each (folder, *folders)
            if (path_below(*step, *folder))
                return true;
    return false;
}

/* The first bytes of a script, or "" for any other file. */
static const char *read_script(struct arena *arena, const char *path)
{
    char *text = arena_alloc(arena, SCRIPT_BYTES + 1, 1);
    auto_close int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    return fd >= 0 && read(fd, text, SCRIPT_BYTES) > 0 && text_after(text, "#!") ? text : "";
}

/* Where npm makes a symlink, pnpm makes a script that ends in: exec node "$basedir/PATH" "$@" */
static const char *skip_pnpm_script(struct arena *arena, const char *path)
{
    const char *script = read_script(arena, path), *start = "\"$basedir/", *last = NULL;
    for (const char *found = strstr(script, start); found; found = strstr(found + 1, start))
        last = found + strlen(start);
    const char *target = last ? arena_copy(arena, last, strcspn(last, "\"")) : "";
    return strstr(target, "node_modules/") ? path_from(arena, path_parent(arena, path), target) : path;
}

/* Those of asdf, mise, nodenv and Volta ask their manager, which needs its settings from the home directory.
 */
static bool is_shim(struct arena *arena, const char *path, const char *real)
{
    return text_is(path_last(path_parent(arena, path)), "shims") || text_is(path_last(real), "volta-shim");
}

/*
 * The real path of the command, or NULL. Whatever is reached through one of the `writable` directories is
 * passed over, because an earlier workload may have put it there. So is a version manager's shim.
 */
static const char *find_program(struct arena *arena, const char *command, const struct strings *writable,
                                struct error *err)
{
    const char *callers = *command == '/' ? "/" : getenv("PATH");
    error_record(err, 0, "%.200s is not %s; install it first", command,
                 *command == '/' ? "a program" : "on your PATH");
    split_each (folder, arena, callers ? callers : "", ':') {
        struct stat status;
        const char *path = path_from(arena, folder, command);
        if (*folder != '/' || stat(path, &status) < 0 || !S_ISREG(status.st_mode) || access(path, X_OK) < 0)
            continue;
        const char *target = skip_pnpm_script(arena, path), *real = file_real_path(arena, target);
        if (leads_through(arena, path, writable) || leads_through(arena, target, writable))
            error_record(err, 0, "%s is in a directory that the agent can change; install it outside that",
                         path);
        else if (real && is_shim(arena, path, real))
            error_record(err, 0,
                         "%s is a version manager's shim; put the directory of the real %s on your PATH, "
                         "as `mise exec`, `asdf which` or `volta which` help to",
                         path, command);
        else if (real)
            return real;
    }
    return NULL;
}

/* The home directory and ~/.local are prefixes too, but of everything that the user has. */
static bool is_shared_prefix(struct arena *arena, const char *prefix)
{
    const char *home = sandbox_real_home(arena);
    const char *real = file_real_path(arena, prefix);
    if (!real || text_is(path_last(prefix), ".local") || (home && path_below(home, real)))
        return true;
    /* Many make their bin a symlink into a repository of dotfiles. */
    split_each (own, arena, home ? "bin .local/bin" : "", ' ')
        if (text_is(file_real_path(arena, path_from(arena, home, own)), path_from(arena, real, "bin")))
            return true;
    return false;
}

static void show(struct arena *arena, struct install *install, const char *path)
{
    list_each (shown, install->paths)
        if (path_below(path, *shown))
            return;
    list_remove_if(shown, &install->paths, path_below(*shown, path));
    strings_add(arena, &install->paths, path);
}

/* The outermost tree of packages, since a package's dependencies may lie beside it. NULL if there is none. */
static const char *package_tree(struct arena *arena, const char *program)
{
    for (const char *slash = program; slash; slash = strchr(slash + 1, '/'))
        if (text_after(slash, "/node_modules/") || text_after(slash, "/.pnpm/"))
            return arena_copy(arena, program, (size_t)(strchr(slash + 1, '/') - program));
    return NULL;
}

static void show_install_of(struct arena *arena, struct install *install, const char *program)
{
    const char *tree = package_tree(arena, program), *folder = path_parent(arena, program),
               *prefix = path_parent(arena, folder);
    if (is_system_path(arena, program))
        return;
    show(arena, install, tree ? tree : program);
    if (tree || !text_is(path_last(folder), "bin") || is_shared_prefix(arena, prefix))
        return;
    split_each (marker, arena, INSTALL_MARKERS, ' ')
        if (access(path_from(arena, prefix, marker), F_OK) == 0)
            show(arena, install, prefix);
    split_each (part, arena, PREFIX_PARTS, ' ')
        if (access(path_from(arena, prefix, part), F_OK) == 0)
            show(arena, install, path_from(arena, prefix, part));
}

const char *install_interpreter_of(struct arena *arena, const char *program)
{
    const char *script = read_script(arena, program);
    char *line = *script ? arena_copy(arena, script + 2, strcspn(script + 2, "\r\n")) : NULL, *rest;
    for (char *word = line ? strtok_r(line, " \t", &rest) : NULL; word; word = strtok_r(NULL, " \t", &rest))
        if (!text_is(path_last(word), "env") && *word != '-' && !strchr(word, '='))
            return word;
    return NULL;
}

int install_find(struct arena *arena, const char *command, const struct strings *writable,
                 struct install *install, struct error *err)
{
    *install = (struct install){.program = find_program(arena, command, writable, err)};
    if (!install->program)
        return -1;
    show_install_of(arena, install, install->program);

    const char *interpreter = install_interpreter_of(arena, install->program);
    if (!interpreter)
        return 0;
    const char *real = find_program(arena, interpreter, writable, err);
    if (!real)
        return error_context(err, "the interpreter of %s", install->program);
    show_install_of(arena, install, real);
    if (*interpreter == '/')
        show_install_of(arena, install, path_clean(arena, interpreter));
    else if (!is_system_path(arena, real))
        install->search_path = path_parent(arena, real);
    return 0;
}
