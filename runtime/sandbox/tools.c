#include "runtime/sandbox/tools.h"

#include <stdlib.h>
#include <unistd.h>

#include "libcontainer/process/program.h"
#include "runtime/isolation/host_programs.h"
#include "runtime/sandbox/agent_install.h"
#include "specs/base/file.h"
#include "specs/base/path.h"

#define NODE_MODULES "/node_modules/"
#define PLAIN_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_+-./@"

static bool is_shown_by_flag(const struct sandbox_request *request, const char *path)
{
    list_each (shown, request->paths)
        if (text_is(shown->source, shown->place) && path_below(path, shown->place))
            return true;
    return false;
}

static bool is_visible(struct arena *arena, const struct sandbox_request *request, const char *path)
{
    split_each (folder, arena, PROGRAM_FOLDERS, ' ')
        if (path_below(path, folder))
            return true;
    return is_shown_by_flag(request, path) || (request->is_here && path_below(path, request->workspace));
}

const char *tools_search_path(struct arena *arena, const struct sandbox_request *request, const char *usual)
{
    struct strings folders = {0};
    const char *callers = getenv("PATH");
    if (request->interpreter_folder)
        strings_add(arena, &folders, request->interpreter_folder);
    split_each (folder, arena, callers ? callers : "", ':') {
        const char *clean = path_clean(arena, folder);
        bool is_shown = is_shown_by_flag(request, clean);
        list_each (shown, request->paths) /* a single program */
            is_shown |=
                text_is(shown->source, shown->place) && text_is(path_parent(arena, shown->place), clean);
        if (*folder == '/' && is_shown)
            strings_add_once(arena, &folders, clean);
    }
    strings_add(arena, &folders, usual);
    return strings_join(arena, &folders, ":");
}

/* Where the caller's shell would find the command, or NULL. */
static const char *find_command(struct arena *arena, const char *command)
{
    const char *callers = getenv("PATH");
    const char *found =
        strchr(command, '/') ? command : program_search(arena, callers ? callers : "", command);
    return found && *found == '/' && access(found, X_OK) == 0 ? path_clean(arena, found) : NULL;
}

/* What a program was installed with: npm's whole tree, a virtual environment, a version manager such as
 * pyenv, or else just its directory. */
static const char *install_of(struct arena *arena, const char *program)
{
    const char *modules = strstr(program, NODE_MODULES), *folder = path_parent(arena, program);
    if (modules)
        return arena_copy(arena, program, (size_t)(modules - program) + strlen(NODE_MODULES) - 1);
    if (getenv("HOME") && text_is(folder, path_clean(arena, getenv("HOME")))) /* which the floor refuses */
        return program;
    const char *above = path_parent(arena, folder);
    return text_is(path_last(folder), "shims") || access(path_from(arena, above, "pyvenv.cfg"), F_OK) == 0
               ? above
               : folder;
}

static bool is_writable_inside(const struct sandbox_request *request, const char *path)
{
    list_each (shown, request->paths)
        if (shown->is_writable && path_below(path, shown->source))
            return true;
    return request->workspace && path_below(path, request->workspace);
}

/* A script that the workload could have written is not read. */
static const char *interpreter_of(struct arena *arena, const struct sandbox_request *request,
                                  const char *program)
{
    const char *real = file_real_path(arena, program);
    const char *word =
        real && !is_writable_inside(request, real) ? install_interpreter_of(arena, real) : NULL;
    return word ? find_command(arena, word) : NULL;
}

static void add_steps(struct arena *arena, const char *program, struct strings *steps)
{
    if (!program)
        return;
    strings_add(arena, steps, program);
    strings_add(arena, steps, file_resolve(arena, program, steps));
}

/* The directories that a program needs, and that the request does not show yet. */
static struct strings hidden_folders(struct arena *arena, const struct sandbox_request *request,
                                     const char *program)
{
    struct strings steps = {0}, folders = {0};
    add_steps(arena, program, &steps);
    add_steps(arena, interpreter_of(arena, request, program), &steps);
    list_each (step, steps) {
        struct stat status;
        bool is_link_to_folder = stat(*step, &status) == 0 && S_ISDIR(status.st_mode);
        bool is_alternative = path_below(*step, "/etc/alternatives");
        if (!is_link_to_folder && !is_alternative && !is_visible(arena, request, *step))
            strings_add_once(arena, &folders, install_of(arena, *step));
    }
    return folders;
}

static void add_shell_word(struct text *line, const char *word)
{
    if (!word[strspn(word, PLAIN_CHARACTERS)]) {
        text_add(line, word);
        return;
    }
    text_add(line, "'");
    for (; *word; word++)
        text_add_bytes(line, *word == '\'' ? "'\\''" : word, *word == '\'' ? 4 : 1);
    text_add(line, "'");
}

const char *tools_advice(struct arena *arena, const struct sandbox_request *request, bool was_found)
{
    const char *program = request_has_image(request) ? NULL : find_command(arena, request->args.items[0]);
    struct strings folders = program ? hidden_folders(arena, request, program) : (struct strings){0};
    if (!folders.count || (was_found && !is_shown_by_flag(request, program)))
        return NULL;
    struct text advice = text_new(arena);
    text_add_format(&advice, "the sandbox cannot see your %s, or what that needs; add", program);
    list_each (folder, folders) {
        text_add(&advice, " --ro ");
        add_shell_word(&advice, *folder);
    }
    return text_printable(arena, advice.bytes);
}
