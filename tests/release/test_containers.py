"""The new build takes over the containers that the old one left running."""
import json
from pathlib import Path

import pytest

from harness import cgroups, lane, procfs, seccomp
from harness.audit import events, parse
from harness.service import SECRET, Service
from harness.wait import wait_for
from release.builds import OTHER, WEB, allowing, listed, logged
from release.scenes import use_gvisor

KEYCTL = seccomp.probe("keyctl")
PROFILES = {
    "closed": lambda host: {},
    "allowlist": lambda host: allowing(WEB),
    "credentials": lambda host: host.with_credential(),
    "dev": lambda host: {"extends": "dev"},
    "pod": lambda host: allowing(WEB),
    "time-limit": lambda host: {"limits": {"timeout": "1h"}},
}


@pytest.fixture(params=PROFILES)
def kind(request):
    return request.param


@pytest.fixture
def pod(kind, host):
    """Sets the kind's profile. For the kind `pod`, gives a namespace whose first member is running."""
    host.set_profile(**PROFILES[kind](host))
    if kind != "pod":
        return None
    shared = host.pod()
    host.launch(host.old, shared)
    return shared


@pytest.fixture
def container(host, pod):
    return host.inherit(pod)


def confinement(container):
    """That of a process from `exec`."""
    status = procfs.parse_status(container.sh("cat /proc/self/status"))
    return {"environment": sorted(container.exec("env").ok().splitlines()),
            "places": container.sh("cat /proc/self/cgroup; for file in /proc/self/ns/*; do readlink $file; done"),
            **{name: status[name] for name in ("Uid", "Gid", "NoNewPrivs", "Seccomp", *procfs.CAPABILITY_SETS)}}


def limits(container):
    return json.loads(container.sh("cat /run/agentrt/limits.json"))


def test_state_and_exec(host, pod, old, new):
    before = host.launch(old, pod)
    state, pids, confined = before.state(), before.pids(), confinement(before)
    container = host.take_over(before)
    assert state.items() <= container.state().items() and state["status"] == "running"
    assert container.id in listed(new) and state["pid"] in set(pids) & set(container.pids())
    assert confinement(container) == confined
    assert container.exec("sh", "-c", "exit 7").code == 7
    logged(new, container, "exec", args=["sh", "-c", "exit 7"])


def test_denied_calls_are_logged_explained_and_suggested(container, new):
    assert container.sh(KEYCTL) == "EPERM"
    assert "Operation not permitted" in container.exec("unshare", "-U", "true").err
    logged(new, container, "syscall.denied", syscall="keyctl", rule="seccomp", comm="probe")
    logged(new, container, "syscall.denied", syscall="unshare", rule="seccomp-nested")
    assert "keyctl" in [line.get("syscall") for line in parse(container.sh("cat /run/agentrt/denials.jsonl"))]

    explanation = json.loads(new("explain", "--json", container.id).ok())
    assert explanation["profile"] == "test" and explanation["changes"]
    assert {"keyctl", "unshare"} <= {denial.get("syscall") for denial in explanation["denials"]}
    assert "keyctl denied" in new("explain", container.id).ok()
    suggested, = json.loads(new("policy", "suggest", container.id).ok())["profiles"].values()
    assert suggested["extends"] == "test" and "nested" in suggested["seccomp"]["allowGroups"]


def test_update_pause_and_resume(container, new):
    cgroup, before = container.bundle.cgroup, limits(container)
    new("update", "--memory", 96 << 20, "--pids-limit", 77, container.id).ok()
    assert (cgroups.memory_limit(cgroup), cgroups.read(cgroup, "pids.max")) == (96 << 20, "77")
    assert {**before, "memoryBytes": 96 << 20, "pids": 77}.items() <= limits(container).items()

    new("pause", container.id).ok()
    assert container.status == "paused"
    assert cgroups.read(cgroup, "cgroup.freeze" if cgroups.UNIFIED else "freezer.state") in ("1", "FROZEN")
    new("resume", container.id).ok()
    assert (container.status, container.sh("echo thawed")) == ("running", "thawed")


def test_kill_and_delete(container, new):
    """That nothing is left is checked after every test."""
    container.sh("true")
    container.kill().ok()
    container.wait_until_stopped()
    assert "asked to end" in container.output
    container.delete().ok()
    assert container.id not in listed(new) and not cgroups.folders(container.bundle.cgroup)

    lines = events(new, container.id)
    names = [line["event"] for line in lines]
    assert names[:3] == ["create", "start", "exec"] and names.count("exit") == 1 and "supervisor.lost" not in names
    assert sorted(line["seq"] for line in lines) == list(range(1, len(lines) + 1))
    assert new.sh(container.bundle, "echo the id is free") == "the id is free"


def test_a_paused_container_is_resumed_and_deleted(host, old, new):
    first, second = host.inherit(), host.inherit()
    pid = second.pid
    for container in (first, second):
        old("pause", container.id).ok()
        assert container.status == "paused"
    new("resume", first.id).ok()
    assert first.sh("echo thawed") == "thawed"
    second.delete("--force").ok()
    assert not procfs.is_alive(pid)


def test_a_created_container_is_started(host, kind, pod, old, new):
    container = host.take_over(host.create(old, pod))
    assert (container.status, container.output) == ("created", "")
    container.start().ok()
    container.wait_for_output("up")
    logged(new, container, "start")
    assert container.sh(KEYCTL) == "EPERM"
    logged(new, container, "syscall.denied", syscall="keyctl")
    assert host.reach(container) == ({WEB} if kind in ("allowlist", "pod") else set())
    logged(new, container, "net.denied", host=OTHER)


def test_a_credential_stays_usable_and_hidden(host, hosts, new):
    host.set_profile(**host.with_credential())
    Service(hosts).demand_secret()
    container = host.inherit()
    client = host.client(container)
    assert container.sh("echo $TOKEN") == client.token != SECRET
    assert client.request("/", client.bearer).body == "welcome"
    logged(new, container, "credential.used", env="TOKEN", host=WEB)


def test_dev_keeps_its_root_and_its_host_ids(host, old, new):
    def host_ids(container):
        _, first, size = map(int, Path(f"/proc/{container.pid}/uid_map").read_text().split())
        return set(range(first, first + size))
    host.set_profile(extends="dev")
    before = host.launch(old)
    before.sh("echo installed >/etc/mark")
    container = host.take_over(before)
    assert container.sh("id -u; echo more >>/etc/mark; cat /etc/mark").split() == ["0", "installed", "more"]
    assert host_ids(container).isdisjoint(host_ids(host.launch(new)))


def test_the_ceilings_of_its_creation_still_hold(host, new):
    host.set_profile(limits={"pids": 50}, ceilings={"pids": 100})
    container = host.inherit()
    host.set_profile()
    new("update", "--pids-limit", 200, container.id).refused("limit-ceiling")
    assert cgroups.read(container.bundle.cgroup, "pids.max") == "50"


def assert_ends_at_its_time_limit(container, seconds):
    container.wait_until_stopped()
    assert "asked to end" in container.output
    logged(container.runtime, container, "deadline", limit=seconds * 1000)


def test_a_running_time_limit_fires(host, new):
    seconds = max(2, int(lane.TIMEOUT / 15))  # long enough for the commands below, also on a slow host
    host.set_profile(limits={"timeout": f"{seconds}s"})
    container = host.inherit()
    # Neither the file's present limit nor a change to the container lifts it.
    host.set_profile(**allowing(WEB))
    new("policy", "reload", container.id).ok()
    new("update", "--pids-limit", 77, container.id).ok()
    assert limits(container)["timeoutMs"] == seconds * 1000
    assert_ends_at_its_time_limit(container, seconds)


def test_the_time_limit_of_a_created_container_fires(host, old):
    host.set_profile(limits={"timeout": "1s"})
    container = host.take_over(host.create(old))
    container.start().ok()
    assert_ends_at_its_time_limit(container, 1)


def test_a_foreground_run_ends_when_the_new_build_kills_it(host, old, new):
    bundle = host.bundle()
    process = old.spawn("run", "--bundle", bundle.save(), bundle.id)
    assert process.stdout.readline() == "up\n"
    new("kill", bundle.id, "KILL").ok()
    assert process.wait(lane.TIMEOUT) == 137
    wait_for(lambda: bundle.id not in listed(new), "the container to go")


def test_a_gvisor_container(host, old):
    use_gvisor(host)
    before = old.launch(host.bundle(), "trap exit TERM; echo up; while :; do sleep 0.05; done")
    before.wait_for_output("up")
    script = f"uname -r; id -u; {KEYCTL}"
    expected = before.sh(script)
    container = host.take_over(before)
    assert container.sh(script) == expected and expected.endswith("1000\nEPERM")
    container.kill().ok()
    container.wait_until_stopped()
    container.delete().ok()
