/* `--agent`: a preset stands for flags. docs/guides/run-a-coding-agent.md is the guide. */
#pragma once

#include "runtime/sandbox/session.h"

/*
 * Before request_settle: --agent implies --here, and a session that is named for the agent and the workspace,
 * unless the caller chose otherwise.
 */
must_check int agent_imply_flags(struct arena *arena, struct sandbox_request *request, struct error *err);
/* The name of the session that `--agent` implies in the working directory. It must exist. */
must_check int agent_find_session(const struct runtime *runtime, const char *agent, const char **name,
                                  struct error *err);
/*
 * After session_adopt: adds the preset's command, paths, variables, keys and hosts to the caller's own, which
 * win. The session does not store these: the install moves with each update, and the preset and the caller's
 * keys can change.
 */
must_check int agent_fill_request(const struct session *session, struct sandbox_request *request,
                                  struct error *err);
/* Whether the agent tries this on its own and does without, so that nobody needs to be told. */
bool agent_expects_denial(const struct agent *agent, const struct json *denial);
