#include <signal.h>
#include <strings.h>

#include "cmd/oci/verbs.h"
#include "runtime/lifecycle/lifecycle.h"
#include "specs/base/number.h"

/* "9", "KILL", "sigkill", "RTMIN+3" */
static int parse_signal(const char *text, int *signal, struct error *err)
{
    uint64_t number;
    const char *name = strncasecmp(text, "SIG", 3) == 0 ? text + 3 : text;
    if (number_parse(text, (uint64_t)SIGRTMAX, &number)) {
        *signal = (int)number;
        return 0;
    }
    if (strncasecmp(name, "RTMIN", 5) == 0) {
        number = 0;
        if (!name[5] ||
            (name[5] == '+' && number_parse(name + 6, (uint64_t)(SIGRTMAX - SIGRTMIN), &number))) {
            *signal = SIGRTMIN + (int)number;
            return 0;
        }
    }
    for (*signal = 1; *signal < SIGRTMIN; ++*signal)
        if (sigabbrev_np(*signal) &&
            strcasecmp(sigabbrev_np(*signal), strcasecmp(name, "IO") ? name : "POLL") == 0)
            return 0;
    return error_set(err, "unknown signal \"%.80s\"; give a name such as TERM, or a number", text);
}

static int kill_container(struct invocation *invocation, struct error *err)
{
    bool all = false;
    const struct option_spec options[] = {
        {"all", 'a', OPTION_FLAG, &all, NULL, "signal every process in the container"},
        {0},
    };
    int signal = SIGTERM;
    struct strings operands;
    auto_container struct container container = NO_CONTAINER;
    if (verb_parse(invocation, options, &operands, err) < 0 ||
        (operands.count > 1 && parse_signal(operands.items[1], &signal, err) < 0) ||
        container_open(&invocation->runtime, operands.items[0], CONTAINER_READ, &container, err) < 0)
        return -1;
    return lifecycle_kill(&container, signal, all, err);
}

const struct verb kill_verb = {
    "kill", "ID [SIGNAL]",        "Send a signal, TERM by default, to a container's first process", 1,
    2,      .run = kill_container};
