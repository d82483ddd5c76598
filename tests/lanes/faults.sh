# shellcheck shell=bash disable=SC2034
# Injected faults, damaged state and races. TEST_THOROUGH=1 fails every allocation, and starts 2,000 containers.

lane_needs_root=yes

lane_run() { run_pytest tests/faults; }
