#include "specs/base/error.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/*
 * If the result is too long, cut out its middle: the start says where the failure was, and the end says why.
 */
static void join(struct error *err, const char *head, const char *tail)
{
    char whole[2 * sizeof err->message + 2];
    size_t length = (size_t)snprintf(whole, sizeof whole, "%s: %s", head, tail);
    if (length >= sizeof err->message) {
        size_t half = sizeof err->message / 2;
        memmove(whole + half, whole + length - (half - 1), half);
        memset(whole + half - 3, '.', 3);
        length = sizeof err->message - 1;
    }
    memcpy(err->message, whole, length + 1);
}

void error_record(struct error *err, int code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    err->code = (int16_t)code;
    err->kind = ERROR_OTHER;
    vsnprintf(err->message, sizeof err->message, format, arguments);
    va_end(arguments);
    if (code != 0) {
        char reason[128];
        snprintf(reason, sizeof reason, "%s", strerror(code));
        reason[0] = (char)tolower((unsigned char)reason[0]);
        join(err, err->message, reason);
    }
}

void error_prepend(struct error *err, const char *format, ...)
{
    char context[sizeof err->message];
    va_list arguments;
    if (err->kind != ERROR_OTHER)
        return;
    va_start(arguments, format);
    vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);
    join(err, context, err->message);
}
