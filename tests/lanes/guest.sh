# shellcheck shell=bash disable=SC2034,SC2154
# What the host may lack, under Debian's kernel in QEMU: cgroup v2, systemd, AppArmor, SELinux and CRIU.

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

# A boot takes half a minute, and an emulated test over a second. So CI runs the integration tests that depend on
# the cgroup version, and a choice of those that depend on the kernel's age.
guest_cgroups() {
    local tests=tests/integration
    tests/release/prepare || return
    # A test that runs with both programs runs with bare-runtime only.
    guest_integration -k 'not agentrt' $tests/test_{cgroups,cgroups_v2,devices,events,pause,update}.py \
        $tests/policy/test_profiles.py::test_{dev_root_is_writable_and_thrown_away,home_shows_what_the_image_put_there} \
        $tests/supervisor/test_supervisor.py::test_{denials_of_init_and_of_exec,limits_are_recorded_while_it_runs} \
        $tests/supervisor/test_supervisor.py::test_time_limit_counts_from_start_and_ends_a_paused_container \
        $tests/supervisor/test_watch.py::test_a_program_has_its_arguments_and_its_parent \
        $tests/supervisor/test_watch_files.py::test_each_kind_of_change_and_none_outside_the_binds\[disk\] \
        $tests/network/test_gate.py::test_{closed_by_default,open_mode,a_closed_network_logs_what_it_denies} \
        $tests/workbench/test_workbench.py::test_an_engines_overlay_is_mapped_as_doctor_says \
        tests/guest/test_{,released_}checkpoint.py
}

guest_systemd() {
    local status=0
    guest_machine "" tests/guest/test_{systemd,main_paths,apparmor,quota}.py || status=1
    guest_machine "systemd.unified_cgroup_hierarchy=0 lsm=landlock,yama,selinux enforcing=0" \
        tests/guest/test_{systemd,selinux}.py || status=1
    return "$status"
}

guest_threats_and_podman() {
    local status=0
    # Those left out start dozens of containers each, or interpret BPF in Python.
    guest_integration --one-case -k 'not (any_descriptor or swapped or whole_list or reading_filters)' \
        tests/integration/{threats,policy/test_floor.py} || status=1
    tests/guest/boot build/guest "" sh -c 'modprobe tun && chmod 666 /dev/net/tun && exec "$@"' sh \
        tests/support/isolate --for-engine --own-system /usr/bin/python3 -m pytest \
        "tests/engines/podman/test_podman_network.py::test_allowed_and_denied_with_slirp4netns[rootless]" \
        "tests/engines/podman/test_podman.py::test_pause_and_update[rootless]" "${pytest_arguments[@]}" || status=1
    # With few CPUs, every cpuset is the same, and a limit cannot be told from their number.
    TEST_GUEST_CPUS=4 guest_integration \
        tests/integration/test_update.py::test_a_refused_update_leaves_no_limit_where_there_was_none \
        tests/tiers/test_gvisor.py::test_the_workload_sees_its_cpu_limit_and_is_not_pinned || status=1
    return "$status"
}

guest_profiles() {
    guest_integration --one-case tests/integration/{test_rootless.py,policy/test_{profiles,lesser_hosts}.py,workbench} &&
        guest_integration tests/integration/supervisor/test_{watch{,_files}.py,guide_to_the_log.py::test_programs_and_files} \
            tests/integration/supervisor/test_alerts.py::test_{a_watched_program_pauses,pause_holds_until_resume_each_time}
}

# side_by_side FUNCTION FUNCTION
side_by_side() {
    local status=0 first
    "$1" &
    first=$!
    "$2" || status=1
    wait "$first" || status=1
    return "$status"
}

lane_run() {
    local status=0
    if [[ $(uname -m) != x86_64 ]] || ! apt-cache show linux-image-amd64 &>/dev/null; then
        record skipped "the guest lane: needs Debian on x86-64"
        return
    fi
    tests/guest/prepare build/guest || return
    side_by_side guest_cgroups guest_systemd || status=1
    if [[ ${TEST_THOROUGH:-} ]]; then
        side_by_side guest_threats_and_podman guest_profiles || status=1
    else
        record skipped "the guest's threats, profiles, watch, Podman and cpusets: need TEST_THOROUGH=1"
    fi
    return "$status"
}
