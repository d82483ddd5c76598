# shellcheck shell=bash disable=SC2034
# agentrt under a private containerd, through ctr and containerd's own runc shim.

lane_packages=containerd
lane_needs_root=yes

lane_run() { run_pytest tests/engines/containerd --for-engine --own-system; }
