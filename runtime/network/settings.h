/* A CONTROL_NETWORK message, as the supervisor and the proxy each keep it. */
#pragma once

#include "runtime/control/message.h"
#include "runtime/network/rules.h"
#include "runtime/state/saved_plan.h"

#define MAX_HOSTS_BYTES (8 * 1024 * 1024) /* a longer hosts file is not used */

/* Zeroed, they allow nothing. */
struct network_settings {
    struct arena arena;
    struct control_network *body;
    struct saved_plan plan;
    struct network_rules rules;
};

/* Free them after a failure too. */
must_check int network_settings_read(const struct control_message *message, struct network_settings *settings,
                                     struct error *err);
void network_settings_free(struct network_settings *settings);
