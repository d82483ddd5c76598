/* Each file here is a libFuzzer target, with its seeds in seeds/NAME. docs/testing.md says how to run them.
 */
#pragma once

#include <stdint.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

#define require(condition) ((condition) ? (void)0 : abort())
