# shellcheck shell=bash disable=SC2034,SC2154
# What the host may lack, under Debian's kernel in QEMU: cgroup v2, systemd, AppArmor and SELinux.

lane_packages=guest
lane_needs_root=yes

# guest_integration PYTEST_ARGUMENT...: on pure cgroup v2.
guest_integration() {
    tests/guest/boot build/guest "" tests/support/isolate /usr/bin/python3 -m pytest "$@" "${pytest_arguments[@]}"
}

# guest_machine KERNEL_ARGUMENTS PYTEST_ARGUMENT...: not isolated, since systemd has to see the processes.
guest_machine() {
    tests/guest/boot build/guest "$1" env TEST_SCRATCH=/scratch /usr/bin/python3 -m pytest "${@:2}" \
        "${pytest_arguments[@]}"
}

# An emulated test takes over a second. So the integration tests here are those that depend on the
# cgroup version, and one case each of those that depend on the kernel's age, in halves of equal length.
guest_first_half() {
    local status=0
    guest_integration tests/integration/test_{cgroups,cgroups_v2,devices,events,pause,update}.py || status=1
    guest_integration --one-case tests/integration/threats || status=1
    tests/guest/boot build/guest "" tests/support/isolate --for-engine --own-system /usr/bin/python3 -m pytest \
        "tests/engines/podman/test_podman.py::test_pause_and_update[rootless]" "${pytest_arguments[@]}" || status=1
    # This kernel cannot idmap an overlay, which takes dev another way.
    guest_integration -k 'dev_root_is_writable or landlock or home_shows' tests/integration/policy/test_profiles.py ||
        status=1
    return "$status"
}

guest_second_half() {
    local status=0
    guest_machine "" tests/guest/test_{systemd,apparmor}.py || status=1
    guest_machine "systemd.unified_cgroup_hierarchy=0 lsm=landlock,yama,selinux enforcing=0" \
        tests/guest/test_{systemd,selinux}.py || status=1
    # The test left out interprets BPF in Python, which is too slow here.
    guest_integration --one-case -k 'not whole_list' tests/integration/test_{exec,mounts,namespaces}.py \
        tests/integration/policy/test_{default_profile,floor}.py || status=1
    return "$status"
}

lane_run() {
    local first status=0
    if [[ $(uname -m) != x86_64 ]] || ! apt-cache show linux-image-amd64 &>/dev/null; then
        record skipped "the guest lane: needs Debian on x86-64"
        return
    fi
    tests/guest/prepare build/guest || return
    guest_first_half &
    first=$!
    guest_second_half || status=1
    wait "$first" || status=1
    return "$status"
}
