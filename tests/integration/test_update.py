"""update: new limits for a live container."""
import json

import pytest

from harness import cgroups
from harness.bundle import capture

MIB = 1 << 20
WEIGHT = "cpu.weight" if cgroups.UNIFIED else "cpu.shares"


def memory_and_swap(cgroup):
    memory = cgroups.memory_limit(cgroup)
    if cgroups.UNIFIED:
        return memory, memory + int(cgroups.read(cgroup, "memory.swap.max"))
    return memory, int(cgroups.read(cgroup, "memory.memsw.limit_in_bytes"))


@pytest.fixture
def limited(bundle):
    bundle.linux["resources"].update(memory={"limit": 128 * MIB, "swap": 128 * MIB}, pids={"limit": 50},
                                     cpu={"quota": 20000, "period": 80000})
    return bundle


@pytest.mark.parametrize("name, cpus", [
    ("docker-update-resources", 0.5), ("k8s-resize-resources", 0.3), ("podman-update-resources", 0.5)])
def test_documents_of_engines(agentrt, limited, name, cpus):
    container = agentrt.launch(limited)
    agentrt("update", "--resources", "-", limited.id, input=json.dumps(capture(name))).ok()
    assert (cgroups.memory_limit(limited.cgroup), cgroups.cpu_limit(limited.cgroup)) == (64 * MIB, cpus)
    # Kubernetes sends "deny all devices" again, without the defaults that the runtime added.
    assert container.sh("probe open /dev/null w") == "ok"


def test_zero_means_unchanged(runtime, limited, tmp):
    runtime.create(limited)
    (tmp / "zeros.json").write_text('{"memory": {"limit": 0}, "cpu": {"quota": 0}, "pids": {"limit": 0}}')
    runtime("update", "-r", tmp / "zeros.json", limited.id).ok()
    assert (cgroups.memory_limit(limited.cgroup), cgroups.cpu_limit(limited.cgroup)) == (128 * MIB, 0.25)
    assert cgroups.read(limited.cgroup, "pids.max") == "50"


def test_memory_and_swap_move_together_in_both_directions(bare, limited):
    bare.create(limited)
    bare("update", "--memory", "1g", "--memory-swap", "1.5GiB", limited.id).ok()
    assert memory_and_swap(limited.cgroup) == (1024 * MIB, 1536 * MIB)
    bare("update", "--memory", "32m", "--memory-swap", 48 * MIB, limited.id).ok()
    assert memory_and_swap(limited.cgroup) == (32 * MIB, 48 * MIB)
    bare("update", "--memory-swap", "64M", limited.id).ok()
    assert memory_and_swap(limited.cgroup) == (32 * MIB, 64 * MIB)


def test_half_of_the_cpu_limit_keeps_the_other_half(bare, limited):
    bare.create(limited)
    bare("update", "--cpu-quota", 40000, limited.id).ok()
    assert cgroups.cpu_limit(limited.cgroup) == 0.5
    bare("update", "--cpu-period", 160000, limited.id).ok()
    assert cgroups.cpu_limit(limited.cgroup) == 0.25


def test_new_limit_bites(bare, limited):
    container = bare.create(limited.command("probe", "fork", 5))
    bare("update", "--pids-limit", 3, limited.id).ok()
    container.start().ok()
    container.wait_for_output("EAGAIN")


def test_bad_input_changes_nothing(bare, limited):
    bare.create(limited)
    for flags, phrase in [(["--memory", "1x"], "--memory"), (["--memory", "99999999999g"], "--memory"),
                          (["--cpu-share", "-2"], "cpu"), (["--memory", "64m", "--memory-swap", "32m"], "memory.swap"),
                          (["--resources", "-"], "--resources")]:
        bare("update", "--pids-limit", 7, *flags, limited.id, input="{}").error(phrase)
    bare("update", "--resources", "-", limited.id, input='{"pids": {"limit": "7"}}').error("pids.limit")
    assert cgroups.read(limited.cgroup, "pids.max") == "50"


def test_stopped_container(bare, limited):
    bare.launch(limited, "true").wait_until_stopped()
    bare("update", "--pids-limit", 7, limited.id).error("container not running")


def test_rdt_flags_need_a_class(bare, limited):
    bare.create(limited)
    bare("update", "--mem-bw-schema", "MB:0=50", limited.id).error("Intel RDT")


def test_policy_keeps_an_update_from_lifting_a_limit(agentrt, limited):
    agentrt.create(limited)
    agentrt("update", "--pids-limit", -1, "--memory", -1, limited.id).ok()
    assert cgroups.read(limited.cgroup, "pids.max") != "max"
    assert cgroups.memory_limit(limited.cgroup) < 1 << 50


def test_policy_moves_the_swap_limit_with_the_memory_limit(agentrt, limited):
    agentrt.create(limited)
    agentrt("update", "--memory", "256m", limited.id).ok()
    assert memory_and_swap(limited.cgroup) == (256 * MIB, 256 * MIB)


def test_an_update_that_the_kernel_refuses_is_undone(runtime, limited):
    runtime.create(limited)
    # On v1 the new period beside the old quota would be 20 CPUs.
    runtime("update", "--pids-limit", 7, "--cpu-period", 1000, "--cpu-quota", 1, limited.id).error("cpu.quota")
    assert (cgroups.cpu_limit(limited.cgroup), cgroups.read(limited.cgroup, "pids.max")) == (0.25, "50")


def test_a_refused_update_leaves_no_limit_where_there_was_none(bare, bundle):
    files = ["pids.max", "cpuset.cpus.effective" if cgroups.UNIFIED else "cpuset.cpus", WEIGHT]
    bare.create(bundle)
    before = [cgroups.read(bundle.cgroup, name) for name in files]
    bare("update", "--pids-limit", 7, "--cpuset-cpus", 0, "--cpu-share", 64, "--cpu-quota", 1, bundle.id).error("quota")
    assert [cgroups.read(bundle.cgroup, name) for name in files] == before


def test_a_refused_update_to_idle_keeps_the_weight(bare, bundle):
    bare.create(bundle.set("linux.resources.cpu.shares", 64))
    if not cgroups.control_file(bundle.cgroup, "cpu.idle").exists():
        pytest.skip("this kernel has no cpu.idle")
    before = cgroups.read(bundle.cgroup, WEIGHT)
    bare("update", "--resources", "-", bundle.id, input='{"cpu": {"idle": 1, "quota": 1}}').error("quota")
    assert (cgroups.read(bundle.cgroup, "cpu.idle"), cgroups.read(bundle.cgroup, WEIGHT)) == ("0", before)
