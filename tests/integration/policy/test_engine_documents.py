"""The verdict on each document in tests/fixtures/engines, as real engines wrote them."""
import pytest

from harness import cgroups, lane, procfs
from harness.bundle import capture

VERDICTS = {
    "ctr-default": None,
    "ctr-privileged": "privileged",
    "docker-capadd": "privileged",
    "docker-default": None,
    "docker-hostnet": "host-namespace",
    "docker-init": None,
    "docker-joinnet": None,
    "docker-limits": None,
    "docker-privileged": "privileged",
    "docker-socket-mount": "control-socket",
    "docker-tty": None,
    "docker-unconfined": None,
    "docker-user": None,
    "docker-usernet": None,
    "docker-volume": None,
    "k8s-container": None,
    "k8s-hostnet-c": "host-namespace",
    "k8s-hostnet-sandbox": "host-namespace",
    "k8s-priv-c": "privileged",
    "k8s-sandbox": None,
    "k8s-sc-restricted": None,
    "podman-default": None,
    "podman-hostnet": "host-namespace",
    "podman-image-annotation": "profile",
    "podman-privileged": "privileged",
}
EXEC_VERDICTS = {
    "ctr-exec-process": None,
    "docker-exec-process": None,
    "docker-exec-privileged-process": "privileged",
    "k8s-exec-process": None,
    "podman-exec-process": None,
}
UPDATES = ["docker-update-resources", "k8s-resize-resources", "podman-update-resources"]

# Their network namespace path led to the host's. That shows only in the inode, which a file cannot keep.
JOINED_THE_HOST = {"docker-hostnet", "k8s-hostnet-c"}


def load(bundle, name):
    """Points the namespace paths, which meant something only where they were captured, at stand-ins."""
    bundle.config = capture(name)
    for entry in bundle.linux["namespaces"]:
        if "path" not in entry:
            continue
        if entry["type"] == "network" and name in JOINED_THE_HOST:
            entry["path"] = "/proc/self/ns/net"
        else:
            entry["path"] = str(bundle.path / "pod" / entry["type"])
    return bundle


@pytest.mark.unprivileged
@pytest.mark.no_runtime("it compares the fixtures with this file's tables")
def test_every_document_is_covered():
    names = {path.stem for path in (lane.TESTS / "fixtures/engines").glob("*.json")}
    assert names == {*VERDICTS, *EXEC_VERDICTS, *UPDATES}


@pytest.mark.unprivileged
@pytest.mark.parametrize("name", [name for name, rule in VERDICTS.items() if rule])
def test_refused(agentrt, config_only, name):
    rules = agentrt.refusals(load(config_only, name))
    assert VERDICTS[name] in rules
    # Privileged containers also bring the host's devices.
    assert rules - {VERDICTS[name]} <= ({"device"} if "priv" in name else set())


@pytest.mark.unprivileged
@pytest.mark.parametrize("name", [name for name, rule in VERDICTS.items() if not rule])
def test_hardened(agentrt, config_only, name):
    report = agentrt.explain(load(config_only, name))
    assert report["refusals"] == []
    config, asked = report["config"], config_only.process
    assert config["process"]["user"]["uid"] == (asked["user"]["uid"] or 1000)
    assert config["process"]["args"] == asked["args"]
    assert not any(config["process"].get("capabilities", {}).values())
    assert config["process"]["noNewPrivileges"] and config["root"]["readonly"]
    limits = config["linux"]["resources"]
    assert min(limits["memory"]["limit"], limits["cpu"]["quota"], limits["pids"]["limit"]) > 0


@pytest.mark.parametrize("name", EXEC_VERDICTS)
def test_exec(agentrt, bundle, name):
    result = agentrt.launch(bundle).exec_process({**capture(name), "args": ["cat", "/proc/self/status"]})
    if EXEC_VERDICTS[name]:
        result.refused(EXEC_VERDICTS[name])
    else:
        status = procfs.parse_status(result.ok())
        assert (status["Uid"], status["NoNewPrivs"], status["Seccomp"]) == ("1000 1000 1000 1000", "1", "2")
        assert set(procfs.capabilities(status).values()) == {0}


@pytest.mark.parametrize("name", UPDATES)
def test_resources_of_an_update_are_accepted_as_limits(agentrt, bundle, name):
    resources = capture(name)
    container = agentrt.launch(bundle.set("linux.resources", resources))
    assert cgroups.memory_limit(container.bundle.cgroup) == resources["memory"]["limit"]
    assert cgroups.cpu_limit(bundle.cgroup) == resources["cpu"]["quota"] / resources["cpu"]["period"]
