/*
 * agentrt-broker: puts credentials into requests (docs/credentials.md). Its main process has the runtime's
 * privilege, to open the secret files. A confined worker serves each connection.
 */
#pragma once

#include "runtime/supervisor/broker/authority.h"
#include "runtime/supervisor/broker/exchange.h"
#include "runtime/supervisor/broker/link.h"

struct worker {
    struct broker_job job;
    struct loans loans;
    uint32_t workload_uid;
    SSL *to_client, *to_server;
    int reports; /* to agentrt-egress */
    /* For any byte, it sends a `struct error` for each loan, with the open file unless there is an error. */
    int parent;
};

int broker_main(int argc, char **argv);
/* It ends as soon as `reports` or `parent` is closed. */
_Noreturn void worker_run(const struct worker *worker);
