# shellcheck shell=bash disable=SC2034
# The real coding agents under `sandbox --agent`, against a mock model. Only Claude Code, unless TEST_THOROUGH=1.

lane_packages=agents
lane_needs_root=yes

lane_run() {
    source tests/support/node.sh
    local PATH=$node_prefix/bin:$PATH names=(claude)
    [[ -z ${TEST_THOROUGH:-} ]] || names+=(codex gemini opencode anthropic-sdk openai-sdk)
    install_node || return
    if ! has_recent_node; then
        record skipped "the agents lane: put Node.js 20 or later on PATH, or install micromamba"
        return
    fi
    AGENTS_CACHE=$(tests/agents/install "${names[@]}") || return
    export AGENTS_CACHE
    run_pytest tests/agents
}
