# shellcheck shell=bash disable=SC2034,SC2154
# Checks the tests themselves: with a runtime that only fails, every integration and fault test must fail.

lane_needs_root=yes

lane_run() { isolated /usr/bin/python3 -m pytest --broken-runtime tests/{integration,faults} "${pytest_arguments[@]}"; }
