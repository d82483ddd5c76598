#include "runtime/setup/docker_builds.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "runtime/setup/engine.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/number.h"
#include "specs/base/path.h"

#define VARIABLE "DOCKER_BUILDKIT_RUNC_COMMAND"
#define MAX_BYTES (1 << 20)

static bool names_agentrt(const char *name)
{
    return name && (text_is(name, "agentrt") || text_after(name, "agentrt-"));
}

/* The running daemon's directory in /proc, or NULL. */
static const char *find_daemon(const struct runtime *runtime, const struct json *config)
{
    struct arena *arena = runtime->arena;
    const char *file = json_member_string(config, "pidfile");
    const char *folder = runtime->is_rootless ? getenv("XDG_RUNTIME_DIR") : NULL;
    const char *text =
        file_read_or_null(arena, file ? file : path_from(arena, folder ? folder : "/run", "docker.pid"), 64);
    uint64_t pid;
    if (!text || !number_parse(arena_copy(arena, text, strcspn(text, "\n")), INT32_MAX, &pid))
        return NULL;
    return arena_format(arena, "/proc/%d", (int)pid);
}

static const char *value_in(const struct text *environment)
{
    const char *end = environment->bytes + environment->length;
    for (const char *entry = environment->bytes; entry < end; entry += strlen(entry) + 1)
        if (text_after(entry, VARIABLE "="))
            return text_after(entry, VARIABLE "=");
    return NULL;
}

/* It came with Docker 25, and Docker's source calls it temporary. So ask the program, and not its version. */
static bool knows_variable(const char *program)
{
    struct stat status;
    auto_close int fd = open(program, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return false;
    void *bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (bytes == MAP_FAILED)
        return false;
    bool found = memmem(bytes, (size_t)status.st_size, VARIABLE, strlen(VARIABLE));
    munmap(bytes, (size_t)status.st_size);
    return found;
}

static struct finding unconfined(const char *detail, const char *fix)
{
    return (struct finding){NULL, HEALTH_WARNING, detail,
                            "the RUN steps of a BuildKit build may run under runc, with no policy", fix};
}

struct finding docker_builds_examine(const struct runtime *runtime)
{
    struct arena *arena = runtime->arena;
    struct text text, environment;
    struct json *config = NULL;
    const char *path = engine_config_path(arena, &docker_engine, runtime->is_rootless);
    if (file_read(arena, AT_FDCWD, path, MAX_BYTES, &text, UNREAD_ERROR) < 0 ||
        json_parse(arena, &text, JSON_STANDARD, &config, UNREAD_ERROR) < 0 ||
        !names_agentrt(json_member_string(config, "default-runtime")))
        return (struct finding){.detail = "not checked, as agentrt is not Docker's default runtime"};

    const char *daemon = find_daemon(runtime, config);
    if (!daemon || file_read(arena, AT_FDCWD, path_from(arena, daemon, "environ"), MAX_BYTES, &environment,
                             UNREAD_ERROR) < 0)
        return unconfined("dockerd is not running, or this user cannot look at it",
                          "start Docker, and run doctor as the daemon's user");
    if (!knows_variable(path_from(arena, daemon, "exe")))
        return unconfined("this dockerd cannot give BuildKit another runtime",
                          "use Docker 25 or later, or build with DOCKER_BUILDKIT=0");
    const char *command = value_in(&environment);
    if (!command || !names_agentrt(path_last(command)))
        return unconfined(
            "BuildKit does not use the default runtime",
            "make a symlink to agentrt named agentrt-workbench, and restart dockerd with its path in " VARIABLE);
    return (struct finding){.detail = arena_format(arena, "BuildKit runs its steps with %s", command)};
}
