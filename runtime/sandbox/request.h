/*
 * What `sandbox` is asked to do. Flags, a session's stored flags and presets all fill in this one structure.
 *
 * A new flag is a member here and a row in request.c's table, which says whether a session stores it.
 */
#pragma once

#include "runtime/plan/facts.h"

/* A host path that the command sees. */
struct shown_path {
    const char *source, *place;
    bool is_writable;
    const char *real; /* where request_check_paths saw `source` lead. NULL if that is a real path already */
};

/* NULL and 0 leave the choice to the profile. */
struct sandbox_request {
    struct strings args;

    /* The flags, as text. request_settle makes the paths absolute. */
    const char *profile, *policy, *rootfs, *image, *workspace;
    const char *from;   /* a snapshot's name */
    bool is_here;       /* the workspace keeps its own path */
    const char *review; /* "" for the session's own */
    struct strings read_only, writable, env, secrets, allow;
    struct strings published, host_ports;
    bool asks;
    struct saved_recording recording;
    const char *session, *agent;
    bool replaces_agent; /* --exec */
    bool keep, reset, ends_review;
    const char *timeout, *memory, *cpus, *disk, *max_output;
    bool redact;
    bool keeps_output; /* in the outcome, instead of passing it on */

    /* What request_settle and request_interpret make of them. */
    const char *here;             /* with --here, the working directory */
    struct strings given_secrets; /* in a session: those of `secrets` that were not merely stored */
    bool names_image;             /* --image was given, and not merely stored */
    struct profile_limits limits;
    struct saved_ports ports;
    uint64_t output_limit; /* bytes of each stream */
    struct LIST_OF(struct shown_path) paths;
    struct profile_credentials credentials; /* each with its value in `fd` */

    const struct snapshot *snapshot; /* that its files start from, or NULL. See snapshot_start.h */
    const struct image *unpacked;    /* with --image. See image/choice.h */

    /* What agent.c adds. */
    bool runs_agent; /* --agent was given, without --exec. Otherwise a preset brings all but its command */
    const struct agent *preset;
    const struct sandbox_request *without_preset; /* the flags for the session to store */
    const char *interpreter_folder;               /* goes first on PATH */
    const char *git_config;
};

enum flag_kind {
    FLAG_SWITCH,        /* bool */
    FLAG_TEXT,          /* const char * */
    FLAG_OPTIONAL_TEXT, /* the same, and "" if the flag has no value */
    FLAG_LIST,          /* struct strings */
};

enum flag_storage {
    FLAG_PER_CALL,    /* a session does not store it */
    FLAG_PER_COMMAND, /* stored, and a command that joins a running session may change it */
    FLAG_PER_RUN,     /* stored, and fixed while the session runs */
};

struct sandbox_flag {
    const char *name; /* also its key in a stored session */
    enum flag_kind kind;
    size_t offset;
    enum flag_storage storage;
    const char *value_name, *help;
    /* For a list: the part of an entry by which a later one replaces it. NULL for the whole entry. */
    const char *(*key_of)(struct arena *arena, const char *entry);
};

extern const struct sandbox_flag sandbox_flags[]; /* ends with a NULL name */

static inline void *request_member(const struct sandbox_request *request, const struct sandbox_flag *flag)
{
    return (char *)request + flag->offset;
}

/* For what the caller gave: checks it, and makes it mean the same from any working directory. */
must_check int request_settle(struct arena *arena, struct sandbox_request *request, struct error *err);
/*
 * Once the flags are complete: fills in the rest. It moves each secret out of our environment, so call it
 * before any fork.
 */
must_check int request_interpret(struct arena *arena, struct sandbox_request *request, struct error *err);

/* Reads "PATH" or "PATH:PLACE". */
struct shown_path request_split_path(struct arena *arena, const char *entry);

/* Where the command finds the workspace, or NULL. */
static inline const char *sandbox_workspace_inside(const struct sandbox_request *request)
{
    return !request->workspace ? NULL : request->is_here ? request->workspace : "/workspace";
}

/* Otherwise its root is made of the host's system folders. */
static inline bool request_has_image(const struct sandbox_request *request)
{
    return request->rootfs || request->image;
}

static inline bool request_filters_output(const struct sandbox_request *request)
{
    return request->keeps_output || request->redact || request->max_output;
}
