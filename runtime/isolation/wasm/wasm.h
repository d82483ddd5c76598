/* The tier `wasm`: wasmer runs a WASI module from the container's tree (docs/reference/wasm.md). */
#pragma once

#include "runtime/isolation/tier.h"

/* Before each of the module's variables in the launcher's environment, so that none means anything there. */
#define MODULE_VARIABLE "MODULE_"
#define PRELOAD "agentrt-wasm.so" /* cmd/wasm/preload.c */

extern const struct tier wasm_tier;

/* agentrt-wasm WASMER MODULE [ARGUMENT...] runs in the outer root, and becomes wasmer. */
int wasm_launcher_main(int argc, char **argv);
