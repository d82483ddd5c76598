/*
 * The file of `--record` and `--replay` (docs/guides/test-an-agent-offline.md). The runtime opens it and
 * writes a HAR document with no entries. Only the proxy writes and parses entries, as they hold the
 * workload's bytes.
 */
#pragma once

#include "runtime/state/saved_plan.h"

#define MAX_RECORDING_BYTES (256 * 1024 * 1024)
/* The document's last bytes. Each entry is written over them, and they follow it again. */
#define RECORDING_END "\n]}}\n"

/*
 * Opens and locks the plan's network.record, or a new file in it if that is a directory. An earlier recording
 * is replaced, unless the container `continues` its own.
 */
must_check int recording_create(struct arena *arena, const struct saved_plan *plan, const char *id,
                                bool continues, struct error *err);
must_check int recording_open(const char *path, struct error *err);
/* Puts the flag or key before the error, and keeps the names of our own steps from it. Returns -1. */
must_check int recording_blame(const char *setting, struct error *err);
/* Whether the recorded container had a credential in that variable. Parses nothing. */
bool recording_had_variable(struct arena *arena, const char *path, const char *variable);
