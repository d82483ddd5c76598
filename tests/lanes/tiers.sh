# shellcheck shell=bash disable=SC2034
# The isolation tiers: one shared set of tests, and those of each tier.

lane_packages=tiers
lane_needs_root=yes

# Debian does not package it.
find_wasmer() {
    local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/agentrt/wasmer
    PATH=$PATH:$prefix/bin
    if ! command -v wasmer >/dev/null && command -v micromamba >/dev/null; then
        echo "installing wasmer in $prefix"
        micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge wasmer=7.0
    fi
}

prepare_microvm() {
    if [[ ! -e build/microvm/kernel ]] && apt-cache show linux-image-cloud-amd64 &>/dev/null; then
        contrib/agentrt-prepare-microvm build/microvm
    fi
}

lane_run() {
    local PATH=$PATH
    find_wasmer || return
    prepare_microvm || return
    run_pytest tests/tiers --for-engine
}
