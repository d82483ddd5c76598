/* Puts a container's network namespace under its plan's rules. docs/explanation/closed-network.md has the
 * whole picture. */
#pragma once

#include "runtime/plan/plan.h"

struct network_request {
    const struct container *container;
    const struct oci_config *config;
    const struct saved_plan *plan;
    const char *plan_file; /* in the state directory, with that plan in it */
    int namespace, init;   /* the second is a pidfd */
    bool is_shared;        /* the namespace may have other containers, and a gate */
};

/*
 * For create, once the supervisor is started. In a pod the gate that is there must be the same as the plan's:
 * if it is not, `refusal` says so, and nothing has changed.
 */
must_check int network_attach(struct network_request request, struct refusal *refusal, struct error *err);
/* For a reload of a locked container. After a failure the rules of `earlier` are still in force. */
must_check int network_replace(struct network_request request, const struct saved_plan *earlier,
                               struct error *err);
