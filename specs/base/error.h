/*
 * The one error convention: a function that can fail returns -1 and fills the caller's error.
 * Callers add context on the way up, and only entry points print.
 */
#pragma once

#include <errno.h>

#include "specs/base/compiler.h"

/* For callers that must tell failures apart. Nobody searches a message for words. */
enum error_kind {
    ERROR_OTHER,
    /* These two are about the user's command, so the names of our own steps are not put before them. */
    ERROR_PROGRAM_MISSING,
    ERROR_PROGRAM_UNUSABLE,
    ERROR_PORT_UNUSABLE,      /* the same for a port that the user asked for */
    ERROR_RECORDING_UNUSABLE, /* and for the file to record in or to replay */
    ERROR_MOUNT_UNUSABLE,     /* and for a mount that one of the user's flags asked for */
};

/* It is sent between processes, which may be of different versions, so its size must not change. */
struct error {
    int16_t code;  /* an errno value, or 0 when no system call failed */
    uint16_t kind; /* an enum error_kind */
    char message[1024];
};

void error_record(struct error *err, int code, const char *format, ...) printf_like(3, 4);
#define error_record_errno(err, ...) error_record(err, errno, __VA_ARGS__)
void error_prepend(struct error *err, const char *format, ...) printf_like(2, 3);

/*
 * Each of these evaluates to -1, for `return error_set(...)`. They are macros so that the static analyser can
 * see the -1.
 */
#define error_set(err, ...) (error_record(err, 0, __VA_ARGS__), error_result())
/* Appends ": " and the text of errno, in the lower case that engines match on. */
#define error_errno(err, ...) (error_record_errno(err, __VA_ARGS__), error_result())
/* The same for a given errno value. */
#define error_code(err, code, ...) (error_record(err, code, __VA_ARGS__), error_result())
/* Puts "CONTEXT: " before the message that is already there. */
#define error_context(err, ...) (error_prepend(err, __VA_ARGS__), error_result())

/* To pass as `err` where the caller has no use for the reason of a failure. */
#define UNREAD_ERROR (&(struct error){0})

static inline int error_result(void)
{
    return -1;
}
