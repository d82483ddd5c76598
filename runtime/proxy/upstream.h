/* The CONNECT exchange with `network.upstreamProxy`, on a connected, non-blocking socket. */
#pragma once

#include "runtime/network/rules.h"

must_check bool upstream_ask(int proxy, struct destination destination);
/* 1 once the tunnel stands and the answer is taken off the socket, 0 while that is incomplete, else -1. */
must_check int upstream_hear(int proxy);
