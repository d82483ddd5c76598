# shellcheck shell=bash disable=SC2034
# agentrt under Podman, as root and as an ordinary user.

lane_packages=podman
lane_needs_root=yes

lane_run() { run_pytest tests/engines/podman --for-engine --own-system; }
