/*
 * Writing the audit log (docs/reference/audit.md). The supervisor writes for a running container, and each
 * command of the runtime adds its own line. A write does not fail, and waits for no sink. What a sink does
 * not take is counted, and the count is logged as `audit.lost`.
 */
#pragma once

#include "runtime/audit/alerts.h"
#include "runtime/audit/denials.h"
#include "specs/pod_identity.h"
#include "specs/policy.h"

#define AUDIT_VERSION 1
#define AUDIT_LINE_START "{\"v\":"
/* In the state folder: what the container sees as /run/agentrt. */
#define AGENT_FOLDER "agent"
#define RECENT_DENIALS AGENT_FOLDER "/denials.jsonl"

enum audit_descriptor {
    AUDIT_FILE,
    AUDIT_SYSLOG,
    AUDIT_SOCKET,
    AUDIT_SINKS,
    AUDIT_COUNTERS = AUDIT_SINKS, /* mapped by every writer */
    AUDIT_RECENT,                 /* RECENT_DENIALS */
    AUDIT_DIRECTORY,              /* of AUDIT_FILE, to open that anew when it has been rotated */
    AUDIT_DESCRIPTORS,
};

struct audit {
    const char *id, *path;
    struct pod_identity identity;
    int fds[AUDIT_DESCRIPTORS]; /* any may be -1 */
    struct audit_counters *counters;
    struct denials *remembered; /* if not NULL, it is given each line, whether or not a sink takes that */
    const char *problem;        /* why a sink could not be opened, if one could not */
    struct alerts alerts;       /* the caller sets its rules, and carries out what is raised */
    bool only_matches; /* events raise alerts, but are not logged: another container of the pod does that */
    bool has_chain, is_locked_out;
};

#define auto_audit __attribute__((cleanup(audit_close)))
#define NO_AUDIT ((struct audit){.fds = {-1, -1, -1, -1, -1, -1}})

/*
 * With the runtime's privilege. `folder` is the container's state folder, or -1 if it never got one. A
 * sink that cannot be opened is an error only if the settings say that the log is required.
 */
must_check int audit_open(struct arena *arena, const char *id, struct pod_identity identity,
                          const struct policy_audit *settings, int folder, struct audit *audit,
                          struct error *err);
void audit_close(struct audit *audit);

/*
 * `fields` is an object, or NULL. Its strings may hold any bytes: they are made printable, and cut if
 * they are long. For events that a workload can repeat at will, see tally.h.
 */
void audit_write(struct audit *audit, const char *event, const struct json *fields);
/* The same, and whether every sink took it. */
must_check bool audit_write_everywhere(struct audit *audit, const char *event, const struct json *fields);
/* For a caller that counts repeats: it matches each as it happens, and later writes their sum unmatched. */
void audit_match(struct audit *audit, const char *event, const struct json *fields, uint64_t count);
void audit_write_unmatched(struct audit *audit, const char *event, const struct json *fields);
/* Only adds it to `remembered`: for what another container of the pod logs. */
void audit_remember(struct audit *audit, const char *event, const struct json *fields);
/* Logs the losses of sinks that have not recovered, to those that work. For a container's end. */
void audit_report_losses(struct audit *audit);
/*
 * For the runtime, when a container goes with its counters. This ends its chain, if it has one. Losses that
 * the file has not taken yet are noted in the state root, and their number is returned. audit_catch_up moves
 * such notes to the file once that has room.
 */
uint64_t audit_finish(struct audit *audit, const char *root);
void audit_catch_up(struct audit *audit, const char *root);
/* True for one caller only: the one that is to write the container's `exit`. */
bool audit_claim_exit(const struct audit *audit);
/* Whether a state folder's container is in the log, and its `exit` or some losses are not yet. */
bool audit_awaits_exit(int folder);
/* Whether it has a chain that is not ended, or losses that are neither logged nor noted. */
bool audit_awaits_finish(int folder);
/* The events of a state folder's container that a sink did not take, and that no `audit.lost` has yet. */
uint64_t audit_unreported_losses(int folder);
