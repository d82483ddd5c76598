#pragma once

#include "specs/base/error.h"

/* Brings up "lo" in the caller's network namespace, which gets no other interface, and routes all to it. */
must_check int routes_all_to_loopback(struct error *err);
