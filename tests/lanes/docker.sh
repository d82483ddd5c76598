# shellcheck shell=bash disable=SC2034
# agentrt under a private dockerd.

lane_packages=docker
lane_needs_root=yes

lane_run() { run_pytest tests/engines/docker --for-engine; }
