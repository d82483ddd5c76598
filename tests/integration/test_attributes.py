"""What the spec lets a config set on the process: clocks, scheduling, memory policy, personality."""
import os
import platform
import subprocess
from pathlib import Path

import pytest

from harness import procfs, seccomp
from harness.bundle import base_process

YEAR = 365 * 24 * 3600
needs_numa = pytest.mark.skipif(not Path("/proc/self/numa_maps").exists(), reason="needs a kernel with NUMA")


def in_run_and_exec(runtime, bundle, script):
    first = runtime.sh(bundle, script)
    assert runtime.launch(bundle).sh(script) == first
    return first


def both_pids(runtime, bundle):
    container = runtime.launch(bundle)
    return container.pid, container.exec_detached("sleep", "1000")


@pytest.mark.parametrize("in_user_namespace", [False, True])
def test_time_offsets(runtime, bundle, in_user_namespace):
    if in_user_namespace:
        bundle.user_namespace((0, 300000, 65536)).give_to(300000)
    bundle.namespace("time").set("linux.timeOffsets", {"boottime": {"secs": 20 * YEAR},
                                                       "monotonic": {"secs": 5, "nanosecs": 7}})
    script = f"cat /proc/self/timens_offsets; test $(cut -d. -f1 /proc/uptime) -ge {20 * YEAR}"
    assert in_run_and_exec(runtime, bundle, script).split() == ["monotonic", "5", "7", "boottime", str(20 * YEAR), "0"]


def test_time_namespace_is_joined(runtime, bundle, make_bundle):
    first = runtime.launch(bundle.namespace("time").set("linux.timeOffsets", {"boottime": {"secs": YEAR}}))
    second = make_bundle().namespace("time", f"/proc/{first.pid}/ns/time")
    assert str(YEAR) in runtime.sh(second, "cat /proc/self/timens_offsets").split()


def test_unknown_clock(runtime, bundle):
    bundle.namespace("time").set("linux.timeOffsets", {"realtime": {"secs": 1}})
    runtime.try_create(bundle).error("timeOffsets.realtime")


@pytest.mark.parametrize("scheduler, policy, nice", [
    ({"policy": "SCHED_BATCH", "nice": 7}, os.SCHED_BATCH, 7),
    ({"policy": "SCHED_OTHER", "nice": 19, "flags": ["SCHED_FLAG_RESET_ON_FORK"]}, os.SCHED_RESET_ON_FORK, 19),
])
def test_scheduler(runtime, bundle, scheduler, policy, nice):
    for pid in both_pids(runtime, bundle.set("process.scheduler", scheduler)):
        assert (os.sched_getscheduler(pid), os.getpriority(os.PRIO_PROCESS, pid)) == (policy, nice)


@pytest.mark.unprivileged
@pytest.mark.parametrize("policy", ["SCHED_FIFO", "SCHED_RR", "SCHED_DEADLINE"])
def test_policy_refuses_real_time(agentrt, config_only, policy):
    assert agentrt.refusals(config_only.set("process.scheduler", {"policy": policy, "priority": 1})) == {"privileged"}


@pytest.mark.parametrize("kind, priority, expected", [("BE", 6, "best-effort: prio 6"), ("IDLE", 0, "idle")])
def test_io_priority(runtime, bundle, kind, priority, expected):
    bundle.set("process.ioPriority", {"class": "IOPRIO_CLASS_" + kind, "priority": priority})
    for pid in both_pids(runtime, bundle):
        assert subprocess.check_output(["ionice", "-p", str(pid)], text=True).strip() == expected


@pytest.mark.parametrize("given", [["initial"], ["final"], ["initial", "final"]], ids="+".join)
def test_cpu_affinity_is_for_exec_alone(runtime, bundle, given):
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        pytest.skip("needs two CPUs")
    affinity = {name: str(cpus[name == "final"]) for name in given}
    container = runtime.launch(bundle.set("process.execCPUAffinity", affinity))
    assert len(os.sched_getaffinity(container.pid)) > 1
    output = container.exec_process({**base_process("cat", "/proc/self/status"), "execCPUAffinity": affinity}).ok()
    # With no final list the spec leaves it to the kernel, which may widen it on entering the cgroup.
    if "final" in given:
        assert procfs.parse_status(output)["Cpus_allowed_list"] == affinity["final"]


@pytest.mark.parametrize("cpus", ["1-0", "x", "8000"])
@pytest.mark.parametrize("name", ["initial", "final"])
def test_bad_cpu_affinity(bare, bundle, name, cpus):
    bare.launch(bundle).exec_process({**base_process("true"), "execCPUAffinity": {name: cpus}}).error("execCPUAffinity")


@needs_numa
@pytest.mark.parametrize("policy, expected", [
    ({"mode": "MPOL_INTERLEAVE", "nodes": "0"}, "interleave:0"),
    ({"mode": "MPOL_BIND", "nodes": "0", "flags": ["MPOL_F_STATIC_NODES"]}, "bind=static:0"),
    ({"mode": "MPOL_LOCAL"}, "local"),
])
def test_memory_policy(runtime, bundle, policy, expected):
    bundle.set("linux.memoryPolicy", policy)
    assert in_run_and_exec(runtime, bundle, "head -1 /proc/self/numa_maps | cut -d' ' -f2") == expected


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs a CPU that is sure to have a 32-bit mode")
@pytest.mark.parametrize("domain, machine", [("LINUX", "x86_64"), ("LINUX32", "i686")])
def test_personality(runtime, bundle, domain, machine):
    assert in_run_and_exec(runtime, bundle.set("linux.personality", {"domain": domain}), "uname -m") == machine


def test_domainname(runtime, bundle):
    bundle.set("domainname", "example.test")
    assert in_run_and_exec(runtime, bundle, "cat /proc/sys/kernel/domainname") == "example.test"
    assert Path("/proc/sys/kernel/domainname").read_text() != "example.test\n"


@pytest.mark.parametrize("field, value", [
    ("process.scheduler", {"policy": "SCHED_NOPE"}),
    ("process.scheduler", {"policy": "SCHED_OTHER", "priority": 5}),
    ("process.scheduler", {"policy": "SCHED_OTHER", "nice": 20}),
    ("process.scheduler", {"policy": "SCHED_OTHER", "flags": ["NOPE"]}),
    ("process.ioPriority", {"class": "NOPE", "priority": 0}),
    ("process.ioPriority", {"class": "IOPRIO_CLASS_BE", "priority": 8}),
    ("linux.memoryPolicy", {"mode": "NOPE"}),
    ("linux.memoryPolicy", {"mode": "MPOL_BIND"}),
    ("linux.memoryPolicy", {"mode": "MPOL_BIND", "nodes": "1000"}),
    ("linux.memoryPolicy", {"mode": "MPOL_BIND", "nodes": "a-b"}),
    ("linux.personality", {"domain": "NOPE"}),
    ("linux.personality", {"domain": "LINUX", "flags": ["ADDR_NO_RANDOMIZE"]}),
    ("linux.timeOffsets", {"boottime": {"secs": 1}}),
    ("domainname", "x" * 65),
])
def test_bad_value(bare, bundle, field, value):
    bare.try_create(bundle.set(field, value)).error(field)


@pytest.mark.parametrize("launcher, script, expected", [
    ("taskset -c 0", "grep Cpus_allowed_list /proc/self/status | cut -f2", None),
    ("nice -n -5", "cut -d' ' -f19 /proc/self/stat", "0"),
    ("nice -n 5", "cut -d' ' -f19 /proc/self/stat", "5"),
    ("chrt --fifo 1", "cut -d' ' -f41 /proc/self/stat", "0"),
    ("ionice -c 1", "ionice | grep -c realtime; true", "0"),
    ("setarch --addr-no-randomize", "cat /proc/self/personality", "00000000"),
    ("setpriv --securebits +no_setuid_fixup", "probe result {prctl} 27", "0"),
], ids=["affinity", "higher-priority", "lower-priority", "real-time", "real-time-io", "personality", "securebits"])
def test_what_the_caller_passes_down(runtime, bundle, launcher, script, expected):
    if subprocess.call([*launcher.split(), "true"]) != 0 or os.getpriority(os.PRIO_PROCESS, 0) != 0:
        pytest.skip(f"needs `{launcher}` to work, from a nice value of 0")
    script = script.format(prctl=seccomp.number("prctl"))
    expected = expected or runtime.sh(bundle, script)
    runtime.launcher = launcher.split()
    assert in_run_and_exec(runtime, bundle, script) == expected
