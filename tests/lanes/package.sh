# shellcheck shell=bash disable=SC2034
# Installing, from a clone and from the .deb, into the lane's own /usr; install, doctor and the completions.

lane_packages=package
lane_needs_root=yes

lane_run() { run_pytest tests/engines/package --for-engine --own-system; }
