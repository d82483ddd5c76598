/*
 * `agentrt mcp`: a Model Context Protocol server on stdio, whose tools run in a sandbox.
 * docs/reference/mcp.md is the manual.
 *
 *     client ── front ──┬── monitor            forks the workers, with privilege
 *                       ├── worker ... worker  one for each call, and a spare; each starts one tool
 *                       └── tool ... tool      `agentrt-init --tool`, in the sandbox
 *
 * The front is the process that the client started. It gives up all privilege before it reads a byte, and is
 * the only one outside the sandbox to parse what the model or the workload sends.
 *
 * A spare is a worker that has prepared its sandbox before any call has come, so that the call need not wait.
 * A line is the socket between the front and one worker.
 */
#pragma once

#include "runtime/sandbox/request.h"
#include "runtime/state/runtime.h"

/* Returns the exit code once the client has gone and all is cleared up. */
must_check int mcp_serve(struct runtime *runtime, struct sandbox_request *flags, bool is_fresh,
                         struct error *err);
