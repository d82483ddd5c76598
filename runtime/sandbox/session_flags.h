/* A session's stored flags, and those of the call at hand. */
#pragma once

#include "runtime/sandbox/session.h"

/*
 * Opens and locks the request's session, finds its container, and completes the request with the stored
 * flags. A flag that is given replaces the stored one, or adds to a list. Nothing is stored yet.
 */
must_check int session_adopt(const struct runtime *runtime, struct sandbox_request *request,
                             struct session *session, struct error *err);
/* The same for a request that has been through that, and has run. The session must still exist. */
must_check int session_adopt_again(const struct runtime *runtime, struct sandbox_request *request,
                                   struct session *session, struct error *err);
