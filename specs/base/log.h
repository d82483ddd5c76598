/* Messages for the operator. The entry point chooses where they go; until then, to stderr. */
#pragma once

#include "specs/base/compiler.h"

enum log_level {
    LOG_LEVEL_ERROR,
    LOG_LEVEL_WARNING,
    LOG_LEVEL_DEBUG,
};

typedef void log_sink(enum log_level level, const char *message);

/* A NULL sink drops everything, for a process whose stderr has become the container's. */
void log_configure(log_sink *sink, bool debug);
bool log_is_debug(void);

void log_write(enum log_level level, const char *format, ...) printf_like(2, 3);
#define log_error(...) log_write(LOG_LEVEL_ERROR, __VA_ARGS__)
#define log_warning(...) log_write(LOG_LEVEL_WARNING, __VA_ARGS__)
#define log_debug(...) log_write(LOG_LEVEL_DEBUG, __VA_ARGS__)
