#pragma once

#include "runtime/sandbox/sandbox.h"

/* What an engine would have written. Without a root of the request's, `root.path` is left to host_root_make.
 */
must_check int sandbox_config(const struct runtime *runtime, const struct sandbox_request *request,
                              struct oci_config *config, struct error *err);
