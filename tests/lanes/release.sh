# shellcheck shell=bash disable=SC2034
# Today's build against the released one: its running containers, its stored files, its flags and its JSON keys.

lane_packages=tiers # for gVisor, whose checkpoints work on any host
lane_needs_root=yes

lane_run() { tests/release/prepare && run_pytest tests/release; }
