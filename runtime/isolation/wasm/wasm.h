/* The tier `wasm`: wasmer runs a WASI module from the container's tree (docs/wasm.md). */
#pragma once

#include "runtime/isolation/backend.h"

/* Before each of the module's variables in the launcher's environment, so that none means anything there. */
#define MODULE_VARIABLE "MODULE_"
#define ENGINE_PRELOAD "/agentrt-wasm.so" /* cmd/wasm/preload.c */

extern const struct backend wasm_backend;

/* agentrt-wasm ENGINE MODULE [ARGUMENT...], in the carrier. It becomes the engine. */
int wasm_launcher_main(int argc, char **argv);
