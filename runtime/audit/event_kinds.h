/*
 * Every event of the audit log, with its fields. A test compares this table with the events that the code
 * writes, with their texts in events.c, with docs/reference/events.md and with the policy file's schema.
 */
#pragma once

/* The fields that any line can have, and that an alert can match. */
#define EVENT_COMMON_FIELDS "id pod namespace container image"

struct event_kind {
    const char *name;
    /* Both are separated by spaces. An alert can match only the first, and cannot name the event if that is
     * NULL. */
    const char *matchable_fields, *other_fields;
};

/* Ends with a NULL name. */
extern const struct event_kind event_kinds[];
