#include "runtime/sandbox/config.h"

#include <stdlib.h>
#include <unistd.h>

#include "runtime/sandbox/image/cache.h"
#include "runtime/sandbox/tools.h"
#include "specs/base/path.h"
#include "specs/oci_example.h"
#include "specs/quantity.h"

#define CPU_PERIOD 100000

static const char *image_variable(const struct sandbox_request *request, const char *name,
                                  const char *otherwise)
{
    const char *value = request->unpacked
                            ? oci_env_get(&(struct oci_process){.env = request->unpacked->record.env}, name)
                            : NULL;
    return value ? value : otherwise;
}

/* They come first, so that ours and the caller's replace them. The profile judges them as it does an
 * engine's. */
static void add_image_variables(struct arena *arena, const struct image *image, struct oci_process *process)
{
    list_each (entry, image->record.env) {
        const char *name = arena_copy(arena, *entry, strcspn(*entry, "="));
        if ((*entry)[strlen(name)])
            oci_env_set(arena, process, name, *entry + strlen(name) + 1);
    }
}

static void set_environment(struct arena *arena, const struct sandbox_request *request,
                            struct oci_process *process)
{
    const char *terminal = getenv("TERM");
    oci_env_set(arena, process, "TERM", !process->terminal ? "dumb" : terminal ? terminal : "xterm");
    oci_env_set(arena, process, "LANG", image_variable(request, "LANG", "C.UTF-8"));
    oci_env_set(arena, process, "PATH",
                tools_search_path(arena, request, image_variable(request, "PATH", USUAL_PATH)));
    list_each (entry, request->env) {
        const char *name = arena_copy(arena, *entry, strcspn(*entry, "="));
        const char *value = (*entry)[strlen(name)] ? *entry + strlen(name) + 1 : getenv(name);
        if (value) /* a copy, since init may erase our environment before it starts the command */
            oci_env_set(arena, process, name, arena_string(arena, value));
    }
}

/* Before any bind that lies within it, which it would hide. */
static void add_bind(struct arena *arena, struct oci_config *config, const struct shown_path *path)
{
    size_t index = 0;
    while (index < config->mounts.count &&
           text_is_empty(path_below(config->mounts.items[index].destination, path->place)))
        index++;
    struct oci_mount bind =
        oci_mount_new(arena, path->place, "bind", path->source, path->is_writable ? "rbind" : "rbind ro");
    bind.flag = path->is_writable ? "--rw" : "--ro";
    *list_insert(arena, &config->mounts, index) = bind;
}

void sandbox_add_paths(struct arena *arena, const struct sandbox_request *request, struct oci_config *config)
{
    list_each (path, request->paths)
        add_bind(arena, config, path);
}

static void set_limits(struct arena *arena, const struct sandbox_request *request, struct oci_config *config)
{
    struct oci_resources *resources = &config->linux.resources;
    if (request->limits.memory)
        resources->memory.limit = (struct optional_int){true, (int64_t)request->limits.memory};
    if (request->limits.cpus) {
        resources->cpu.period = (struct optional_uint){true, CPU_PERIOD};
        resources->cpu.quota =
            (struct optional_int){true, (int64_t)(request->limits.cpus * (CPU_PERIOD / 1000))};
    }
    if (request->limits.timeout && !request->session) /* where it is one command's */
        string_map_set(arena, &config->annotations, "io.agentrt.timeout",
                       quantity_format_duration(arena, request->limits.timeout));
}

bool sandbox_gives_terminal(const struct sandbox_request *request)
{
    return !request_filters_output(request) && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
}

const char *sandbox_given_directory(const struct sandbox_request *request)
{
    if (request->workspace)
        return request->here ? request->here : sandbox_workspace_inside(request);
    return request->unpacked ? request->unpacked->record.working_directory : NULL;
}

static const char *working_directory(const struct sandbox_request *request)
{
    return sandbox_given_directory(request) ? sandbox_given_directory(request) : "/tmp";
}

void sandbox_describe_command(struct arena *arena, const struct sandbox_request *request,
                              struct oci_process *process)
{
    process->args = request->args;
    process->terminal = sandbox_gives_terminal(request);
    process->cwd = working_directory(request);
    set_environment(arena, request, process);
}

/* Every command starts from init's environment, so that must have nothing of the first caller's. */
static void describe_session_init(struct arena *arena, const struct sandbox_request *request,
                                  struct oci_process *process)
{
    struct sandbox_request init = {.args = strings_split(arena, INIT_IN_CONTAINER " --hold", ' '),
                                   .unpacked = request->unpacked};
    list_each (entry, request->env) /* but for the place at which the session's HOME is mounted */
        if (text_after(*entry, "HOME=") || text_is(*entry, "HOME"))
            strings_add(arena, &init.env, *entry);
    process->args = init.args;
    process->terminal = false;
    /* Init's is made if the image lacks it, and an exec's is not. */
    process->cwd = request_has_image(request) && !request->workspace ? working_directory(request) : "/";
    set_environment(arena, &init, process);
}

int sandbox_config(const struct runtime *runtime, const struct sandbox_request *request,
                   struct oci_config *config, struct error *err)
{
    struct arena *arena = runtime->arena;
    *config = oci_example(arena);
    if (runtime->is_rootless)
        oci_example_make_rootless(arena, config, geteuid(), getegid());
    config->hostname = "sandbox";
    config->root = (struct oci_root){request->unpacked ? request->unpacked->root : request->rootfs,
                                     .readonly = false}; /* the profile decides */
    set_limits(arena, request, config);

    struct oci_process *process = &config->process;
    process->rlimits.count = 0;
    if (request->unpacked)
        add_image_variables(arena, request->unpacked, process);
    if (request->session)
        describe_session_init(arena, request, process);
    else
        sandbox_describe_command(arena, request, process);
    list_each (path, request->paths)
        if (oci_mount_find(config, path->place) || text_is(path->place, sandbox_workspace_inside(request)))
            return error_set(err,
                             "--%s: %s is in use inside the sandbox; choose another place with PATH:PLACE",
                             path->is_writable ? "rw" : "ro", path->place);
    return 0;
}
