# shellcheck shell=bash disable=SC2034,SC2154
# Integration tests under AddressSanitizer and UBSan: some for each program, or with TEST_THOROUGH=1 all.

lane_needs_root=yes

lane_run() {
    local -x AGENTRT_BUILD=$PWD/build-sanitize TEST_SANITIZED=1
    local tests=(tests/integration)
    if [[ ! ${TEST_THOROUGH:-} ]]; then
        tests=(--one-case -k 'not (capped or stall or flood or time_limit_counts)'
            tests/integration/{test_lifecycle,test_exec,policy/test_profiles,supervisor/test_supervisor}.py
            tests/integration/{network/test_proxy,credentials/test_requests}.py)
    fi
    build_tree build-sanitize "${cmake_options[@]}" -DAGENTRT_SANITIZE=ON || return
    isolated /usr/bin/python3 -m pytest "${tests[@]}" "${pytest_arguments[@]}"
}
