/* What hooks.bpf.c, in the kernel, reports to the supervisor. Both are compiled with this file. */
#pragma once

#include <linux/types.h>

/* The kernel loads such programs only under a licence that is compatible with its own. */
#define WATCH_LICENCE "Dual MIT/GPL"

/*
 * Containers share these programs and find them by name, also across releases. So raise the number with
 * any change to them, or to the structures that they write. The kernel keeps 15 characters of a name.
 */
#define WATCH_REPORT_EXEC agentrt_exec_2
#define WATCH_COUNT_EXEC agentrt_execs_2
#define WATCH_REPORT_FILE agentrt_file_2
#define WATCH_COUNT_FILE agentrt_files_2
#define WATCH_MAX_CONTAINERS 4096

#define WATCH_RING_BYTES (8U << 20)
#define WATCH_NAME_BYTES 256 /* a file's name and its NUL */
#define WATCH_PATH_BYTES 1024

enum watch_event {
    WATCH_PROGRAM,
    WATCH_FILE,
    WATCH_EVENTS,
};

enum watch_change {
    CHANGE_CREATE,
    CHANGE_WRITE,
    CHANGE_ATTRIBUTES,
    CHANGE_DELETE,
    CHANGE_RENAME_FROM,
    CHANGE_RENAME_TO,
    CHANGE_KINDS,
};

/* A path as the kernel finds it: the file's own name first, then each directory above, each with a NUL. */
struct watch_path {
    __u32 length;
    __u32 is_whole; /* or the names nearest to the top are missing */
    char names[WATCH_PATH_BYTES];
};

struct watch_bind {
    char destination[WATCH_NAME_BYTES];
};

struct watch_program {
    __u32 event, pid, parent_pid;
    __u32 argument_count, arguments_length;
    char program[WATCH_PATH_BYTES];
    struct watch_path executable, parent;
    char arguments[4096]; /* each with a NUL. The environment follows them, and must not be logged */
};

struct watch_file {
    __u32 event, pid, change;
    struct watch_bind bind;
    struct watch_path path; /* below that */
};

struct watch_losses {
    __u64 counts[WATCH_EVENTS]; /* of the events for which the ring had no room */
    /* The calls of a tracepoint's two programs. If the first falls behind, it was skipped. */
    __u64 reported[WATCH_EVENTS], counted[WATCH_EVENTS];
};
