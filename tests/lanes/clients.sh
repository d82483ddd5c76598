# shellcheck shell=bash disable=SC2034
# For an allowed name, curl, Python, Node and Go see what they see under runc, however the resolver is set up.

lane_packages=docker # for Node and Go
lane_needs_root=yes

lane_run() { run_pytest tests/clients; }
