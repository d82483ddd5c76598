#include "cmd/cli/logging.h"

#include <fcntl.h>
#include <unistd.h>

#include "specs/base/clock.h"
#include "specs/base/fd.h"
#include "specs/base/log.h"
#include "specs/json.h"

static const char *const level_names[] = {"error", "warning", "debug"};
static const char *program_name;
static int log_file = -1;
static bool as_json;

static void write_line(int fd, const char *line)
{
    ignore_result(fd_write_all(fd, line, strlen(line))); /* there is nowhere left to report it */
}

static const char *format_entry(struct arena *arena, enum log_level level, const char *message)
{
    struct json *text = json_string(arena, message);
    if (!as_json)
        return arena_format(arena, "time=\"%s\" level=%s msg=%s\n", clock_timestamp(arena),
                            level_names[level], json_format(arena, text, JSON_ONE_LINE).bytes);
    struct json *entry = json_new(arena, JSON_OBJECT);
    json_add(entry, "level", json_string(arena, level_names[level]));
    json_add(entry, "msg", text);
    json_add(entry, "time", json_string(arena, clock_timestamp(arena)));
    return arena_format(arena, "%s\n", json_format(arena, entry, JSON_ONE_LINE).bytes);
}

static void write_message(enum log_level level, const char *message)
{
    auto_arena struct arena arena = {0};
    message = text_printable(&arena, message); /* it may quote the image */
    if (log_file >= 0)
        write_line(log_file, format_entry(&arena, level, message));
    /*
     * During `create`, stderr belongs to the container. If there is a log file, only errors also go to
     * stderr, so that warnings do not end up in the workload's output.
     */
    if (log_file < 0 && as_json)
        write_line(STDERR_FILENO, format_entry(&arena, level, message));
    else if (level == LOG_LEVEL_ERROR)
        write_line(STDERR_FILENO, arena_format(&arena, "%s: %s\n", program_name, message));
    else if (log_file < 0)
        write_line(STDERR_FILENO,
                   arena_format(&arena, "%s: %s: %s\n", program_name, level_names[level], message));
}

int logging_open(const char *program, const char *path, const char *format, bool debug, struct error *err)
{
    program_name = program;
    log_configure(write_message, debug);
    if (format && !text_is_one_of(format, "text json"))
        return error_set(err, "--log-format: expected text or json, got \"%.80s\"", format);
    as_json = text_is(format, "json");
    if (path && (log_file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY, 0644)) < 0)
        return error_errno(err, "--log: open %s", path);
    return 0;
}
