# shellcheck shell=bash disable=SC2034
# The Helm chart, the metrics and their alerts. With TEST_THOROUGH=1, docs/guides/kubernetes.md on a whole cluster too.

lane_packages=helm
lane_needs_root=yes

# find_programs FOLDER PROGRAMS PACKAGE...: on PATH, else from conda-forge.
find_programs() {
    local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/agentrt/$1 programs
    read -ra programs <<<"$2"
    PATH=$prefix/bin:$PATH
    if ! hash "${programs[@]}" 2>/dev/null && command -v micromamba >/dev/null; then
        echo "installing $2 in $prefix"
        micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "${@:3}"
    fi
    hash "${programs[@]}" 2>/dev/null && return
    record skipped "the helm lane: put $2 on PATH, or install micromamba, which then gets them from conda-forge"
    return 1
}

# Only unpacked, since Debian 12's package would also install a Prometheus that starts at boot.
find_promtool() {
    local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/agentrt/promtool package=promtool
    PATH=$PATH:$prefix/usr/bin
    if ! hash promtool 2>/dev/null && command -v apt-get >/dev/null; then
        [[ $(apt-cache search --names-only '^promtool$') ]] || package=prometheus
        mkdir -p "$prefix"
        (cd "$prefix" && apt-get download -qq "$package" && dpkg-deb --extract ./*.deb . && rm ./*.deb)
    fi
    hash promtool 2>/dev/null && return
    record skipped "the helm lane: put promtool on PATH"
    return 1
}

lane_run() {
    local PATH=$PATH
    find_programs helm helm kubernetes-helm && find_promtool || return 0
    if [[ ${TEST_THOROUGH:-} ]]; then
        find_programs kubernetes 'etcd kube-apiserver kube-scheduler kube-controller-manager kubelet kubectl' \
            kubernetes-node kubernetes-server kubernetes-client etcd || return 0
        contrib/install-packages kubernetes tiers || return
        [[ -e build/microvm/kernel ]] || contrib/agentrt-prepare-microvm build/microvm || return
        cmake --build build --parallel "$(nproc)" --target archive &>/dev/null || return
    fi
    run_pytest tests/helm --for-engine --own-system
}
