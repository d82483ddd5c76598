#include "runtime/metrics/metrics.h"

#include "cmd/agentrt/verbs.h"
#include "runtime/history/lookup.h"

static int show_metrics(struct invocation *invocation, struct error *err)
{
    struct runtime *runtime = &invocation->runtime;
    const char *address = NULL, *mistake;
    const struct option_spec options[] = {
        {"listen", 0, OPTION_CHOICE, &address, "ADDRESS",
         "serve them over HTTP as /metrics, at HOST:PORT or :PORT"},
        {0},
    };
    struct strings operands;
    if (verb_parse(invocation, options, &operands, err) < 0 ||
        make_absolute(runtime->arena, &runtime->policy_path, err) < 0)
        return -1;

    /* A mistake in the policy file is one of the metrics. */
    auto_metrics struct metrics metrics;
    metrics_open(&metrics, runtime, lookup_log_path(runtime, "", &mistake));
    if (address)
        return metrics_serve(&metrics, address, err);
    struct text text = text_new(runtime->arena);
    if (metrics_collect(&metrics, &text, err) < 0)
        return -1;
    fputs(text.bytes, stdout);
    return 0;
}

const struct verb metrics_verb = {"metrics", "", "Print counters and gauges in Prometheus' text format",
                                  0,         0,  .run = show_metrics};
