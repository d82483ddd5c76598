/* Numbers by metric and labels, and their text in Prometheus' format. docs/reference/metrics.md describes
 * each. */
#pragma once

#include "specs/base/list.h"
#include "specs/base/text.h"

enum metric {
    /* From the audit log. */
    METRIC_CREATED,
    METRIC_CREATE_TIME,
    METRIC_REFUSALS,
    METRIC_DENIALS,
    METRIC_LIMITS,
    METRIC_CONNECTIONS,
    METRIC_BYTES,
    METRIC_LOST_HELPERS,
    METRIC_LOST_EVENTS,
    /* From the host as it is now. */
    METRIC_BUILD,
    METRIC_CONTAINERS,
    METRIC_STALE,
    METRIC_UNREPORTED,
    METRIC_POLICY_VALID,
    METRIC_POLICY_AGE,
    METRIC_POLICY_REJECTED,
    METRICS,
};

/* Zeroed, it is empty. */
struct series_set {
    struct arena arena;
    struct LIST_OF(struct series) all;
};

/*
 * `first` and `second` are the values of the metric's labels, as far as it has any. One that is NULL or is
 * not a short, plain word becomes "other", as do all once a metric has very many series. A histogram takes
 * microseconds.
 */
void series_add(struct series_set *set, enum metric metric, const char *first, const char *second,
                uint64_t amount);
void series_format(const struct series_set *set, struct text *text);
void series_free(struct series_set *set);

#define auto_series __attribute__((cleanup(series_free)))
