# shellcheck shell=bash disable=SC2034,SC2154
# The cmocka tests, as built for release and under AddressSanitizer and UBSan.

run_cmocka() {
    local line status=0 output passed=0
    output=$(CMOCKA_MESSAGE_OUTPUT=TAP UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1 \
        isolated "$1" 2>&1) || status=$?
    while IFS= read -r line; do
        case $line in
        *"ok "[0-9]*"# SKIP"*) record skipped "$1: ${line#*SKIP }" ;;
        "not ok "[0-9]*) record failed "$1: ${line#* - }" ;;
        "ok "[0-9]*) record passed "$1: ${line#* - }"; passed=$((passed + 1)) ;;
        esac
    done <<<"$output"
    ((status == 0)) || grep -v '^ok ' <<<"$output"
    echo "$1: $passed passed"
    ((status == 0 && passed > 0))
}

replay_seeds() {
    local seeds
    for seeds in tests/fuzz/seeds/*; do
        if "build-sanitize/fuzz-${seeds##*/}" "$seeds"/*; then record passed "$seeds"; else record failed "$seeds"; fi
    done
}

# Of two functions with one name in the layers' archives, the linker silently takes the first.
check_names() {
    local twice
    twice=$(nm --extern-only --defined-only build/lib*.a | awk 'NF == 3 { print $3 }' | sort | uniq --repeated | xargs)
    if [[ $twice ]]; then record failed "defined twice: $twice"; else record passed "each name is defined once"; fi
}

lane_run() {
    local status=0
    run_cmocka build/unit-tests || status=1
    build_tree build-sanitize "${cmake_options[@]}" -DAGENTRT_SANITIZE=ON || return
    run_cmocka build-sanitize/unit-tests || status=1
    replay_seeds
    check_names
    return "$status"
}
