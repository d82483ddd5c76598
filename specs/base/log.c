#include "specs/base/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

static void write_to_stderr(enum log_level level, const char *message)
{
    fprintf(stderr, "%s: %s%s\n", program_invocation_short_name,
            level == LOG_LEVEL_WARNING ? "warning: " : "", message);
}

static log_sink *current_sink = write_to_stderr;
static bool debugging;

void log_configure(log_sink *sink, bool debug)
{
    current_sink = sink;
    debugging = debug;
}

bool log_is_debug(void)
{
    return debugging;
}

void log_write(enum log_level level, const char *format, ...)
{
    if (!current_sink || (level == LOG_LEVEL_DEBUG && !debugging))
        return;
    int saved_errno = errno;
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    current_sink(level, message);
    errno = saved_errno;
}
