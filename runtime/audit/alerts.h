/*
 * The profile's `alerts` (docs/reference/audit.md). Each writer of the log matches its own events as they
 * happen, before any are cut or counted. Matches wait here until it is at a point where it can act on the
 * container.
 */
#pragma once

#include "specs/policy.h"

#define ALERT_EVENT "alert"
#define MAX_ALERTS 64

struct raised_alert {
    enum alert_action action;
    size_t index; /* in the profile's list */
    const char *event, *subject;
    uint64_t count;
};

/* Zeroed, it matches nothing. */
struct alerts {
    struct profile_alerts rules;
    struct arena arena;
    struct LIST_OF(struct raised_alert) raised;
};

/* Refuses an alert that no event of this profile could raise. */
must_check int alerts_check(const struct profile *profile, struct error *err);
/*
 * `line` is an object with "event" and that event's fields. Of the alerts that match, the first with the
 * strongest action is added to `raised`.
 */
void alerts_match(struct alerts *alerts, const struct json *line, uint64_t count);
/* Empties `raised`. */
void alerts_clear(struct alerts *alerts);
/* The fields of the `alert` event, without "count". */
struct json *alert_describe(struct arena *arena, const struct raised_alert *alert);
