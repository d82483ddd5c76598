#pragma once

#include "libcontainer/base/error.h"

/* Brings up "lo" in the caller's network namespace. */
must_check int loopback_up(struct error *err);
