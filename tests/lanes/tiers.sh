# shellcheck shell=bash disable=SC2034
# The isolation tiers: one shared set of tests, and those of each tier.

lane_packages=tiers
lane_needs_root=yes

lane_run() {
    run_pytest tests/tiers
}
