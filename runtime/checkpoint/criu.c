#include "runtime/checkpoint/criu.h"

#include <errno.h>
#include <unistd.h>

#include "libcontainer/process/program.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/library.h"
#include "specs/base/log.h"
#include "specs/oci_process.h"

#define LOG_WARNINGS 2
#define LOG_EVERYTHING 4
#define CGROUPS_IGNORED 0
#define LONGEST_LOG ((size_t)64 * 1024 * 1024)

const char *criu_find(struct arena *arena, struct error *err)
{
    const char *program = program_search(arena, USUAL_PATH, "criu");
    if (!program)
        error_record(err, 0, "criu is missing; install the package of that name");
    return program;
}

static int load(struct criu *criu, struct error *err)
{
#define SYMBOL(result, name, ...) LIBRARY_SYMBOL(*criu, name),
    const struct library_symbol symbols[] = {CRIU_FUNCTIONS(SYMBOL)};
    return library_load("libcriu.so.2", symbols, array_length(symbols), err);
}

int criu_check(struct arena *arena, struct error *err)
{
    struct criu criu;
    return criu_find(arena, err) ? load(&criu, err) : -1;
}

int criu_begin(struct arena *arena, struct criu *criu, const struct checkpoint *checkpoint, const char *log,
               struct error *err)
{
    const char *program = criu_find(arena, err);
    if (!program || load(criu, err) < 0)
        return -1;
    /* An old log would be taken for the reason of a new failure. */
    if (unlinkat(checkpoint->work, log, 0) < 0 && errno != ENOENT)
        return error_errno(err, "remove %s/%s", checkpoint->work_path, log);
    if (criu->criu_init_opts() < 0 || criu->criu_set_service_binary(program) < 0 ||
        criu->criu_set_log_file(log) < 0)
        return error_set(err, "libcriu refused its options");
    criu->criu_set_images_dir_fd(checkpoint->directory);
    criu->criu_set_work_dir_fd(checkpoint->work);
    criu->criu_set_log_level(log_is_debug() ? LOG_EVERYTHING : LOG_WARNINGS);
    /* If CRIU ignores cgroups, restored processes stay in its own, which is the container's. */
    criu->criu_set_manage_cgroups_mode(CGROUPS_IGNORED);
    criu->criu_set_tcp_established(checkpoint->tcp_established);
    criu->criu_set_file_locks(checkpoint->file_locks);
    return 0;
}

/* Returns the log's first error, which is the cause of the others. Lines read "Error (FILE:LINE): TEXT". */
static const char *first_error(struct arena *arena, int folder, const char *log)
{
    struct text content;
    if (file_read(arena, folder, log, LONGEST_LOG, &content, UNREAD_ERROR) < 0)
        return "it left no log";
    const char *line = strstr(content.bytes, "Error (");
    /* CRIU starts by probing the kernel, and logs what is missing as an error even if it can do without. */
    while (line && (text_after(line, "Error (criu/tun.c") || text_after(line, "Error (criu/kerndat.c")) &&
           strstr(line + 1, "Error ("))
        line = strstr(line + 1, "Error (");
    const char *text = line ? strstr(line, "): ") : NULL;
    if (!text)
        return "it gave no reason";
    text += strlen("): ");
    return text_printable(arena, arena_copy(arena, text, strcspn(text, "\n")));
}

int criu_perform(struct arena *arena, int (*action)(void), const struct checkpoint *checkpoint,
                 const char *log, struct error *err)
{
    /* Silence stderr. What CRIU's helpers print would land in the container's output, or beside our error. */
    auto_close int null = open("/dev/null", O_WRONLY | O_CLOEXEC);
    auto_close int own = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (null < 0 || own < 0 || dup2(null, STDERR_FILENO) < 0)
        return error_errno(err, "set stderr aside");
    /*
     * Give CRIU a plain environment. It runs tar by PATH, and reads options from files that variables name.
     */
    char **callers = environ, *plain[] = {arena_string(arena, "PATH=" USUAL_PATH), NULL};
    environ = plain;
    int result = action();
    environ = callers;
    dup2(own, STDERR_FILENO);
    if (result < 0)
        return error_set(err, "CRIU failed: %.300s; see %s/%s", first_error(arena, checkpoint->work, log),
                         checkpoint->work_path, log);
    return 0;
}

const char *criu_mount_key(struct arena *arena, size_t index)
{
    return arena_format(arena, "outside%zu", index);
}
