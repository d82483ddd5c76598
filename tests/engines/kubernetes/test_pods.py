"""Pods take seconds to come and go, so each test asks much of one."""
import json
import os
from pathlib import Path

import pytest

from harness import cgroups, manual
from harness.audit import parse
from harness.engine import assert_hardened
from harness.kubernetes import container
from harness.policy import write_policy
from harness.terminal import listen

TOKEN = "/var/run/secrets/kubernetes.io/serviceaccount/token"


def mounts(*names):
    return [{"name": name, "mountPath": f"/{name}"} for name in names]


def cgroup_of(cluster, pod):
    name = cluster.status(pod)["containerStatuses"][0]["containerID"].removeprefix("containerd://")
    folder = next(folder for folder in cgroups.folders() if folder.endswith(name))
    return folder[folder.index("/agentrt-test"):]


def test_whole_pod(cluster):
    cluster.create("ConfigMap", "settings", data={"colour": "green"})
    cluster.create("Secret", "secret", stringData={"word": "hidden"})
    often = {"periodSeconds": 1, "timeoutSeconds": 10}
    cluster.create_pod(
        "whole",
        container("main", "echo started; exec sleep 1000", volumeMounts=mounts("work", "settings", "secret"),
                  readinessProbe={"exec": {"command": ["test", "-e", "/work/index.html"]}, **often}),
        container("server", "exec httpd -f -p 8080 -h /work", volumeMounts=mounts("work"),
                  readinessProbe={"httpGet": {"port": 8080}, **often}),
        initContainers=[container("first", "id -u >/work/index.html", volumeMounts=mounts("work"))],
        shareProcessNamespace=True,
        volumes=[{"name": "work", "emptyDir": {}}, {"name": "settings", "configMap": {"name": "settings"}},
                 {"name": "secret", "secret": {"secretName": "secret", "defaultMode": 0o400}}])
    cluster.wait_until_ready("whole")

    assert cluster("logs", "whole", "--container=main").ok() == "started"
    assert_hardened(cluster.sh("whole", "cat /proc/$(pidof httpd | cut -d' ' -f1)/status"))
    assert_hardened(cluster.sh("whole", "cat /proc/self/status", "server"))
    assert cluster.sh("whole", "wget -qO- http://127.0.0.1:8080/") == "1000"
    assert cluster.sh("whole", "cat /settings/colour /secret/word") == "greenhidden"
    assert cluster.sh("whole", f"test -e {TOKEN} || echo none") == "none"
    assert cluster("exec", "-i", "whole", "--container=main", "--", "head", "-n1", input="data\n").ok() == "data"


def test_token_stays_where_the_profile_keeps_it(cluster):
    cluster.create("RuntimeClass", "agentrt-compat", api="node.k8s.io/v1", handler="agentrt-compat")
    cluster.create_pod("compat", runtime="agentrt-compat")
    cluster.wait_until_ready("compat")
    assert cluster.sh("compat", f"id -u; test -s {TOKEN} && echo token").split() == ["0", "token"]


def test_limits_below_the_default_and_resize(cluster):
    """On cgroup v1 a quota on the pause container must not be above its pod's, before or after a resize."""
    cluster.create_pod("small", container(resources={"limits": {"cpu": "200m", "memory": "64Mi"}}))
    cluster.wait_until_ready("small")
    cgroup = cgroup_of(cluster, "small")
    assert (cgroups.cpu_limit(cgroup), cgroups.memory_limit(cgroup)) == (0.2, 64 << 20)

    for cpus, memory in ((0.4, 128), (0.1, 128)):
        size = {"cpu": str(cpus), "memory": f"{memory}Mi"}
        patch = {"spec": {"containers": [{"name": "main", "resources": {"limits": size, "requests": size}}]}}
        cluster("patch", "pod", "small", "--subresource=resize", "--patch", json.dumps(patch)).ok()
        cluster.wait_for("small", lambda: (cgroups.cpu_limit(cgroup), cgroups.memory_limit(cgroup),
                                           cgroups.cpu_limit(cgroup.rpartition("/")[0])) == (cpus, memory << 20, cpus))
    assert cluster.status("small")["containerStatuses"][0]["restartCount"] == 0


def test_dev_profile(cluster):
    volumes = mounts("work", "memory", "secret")
    cluster.create("Secret", "private", stringData={"word": "hidden"})
    cluster.create_pod(
        "dev", container(volumeMounts=volumes), container("other", volumeMounts=volumes), runtime="agentrt-dev",
        initContainers=[container("first", "mkdir -m 700 /work/made /memory/made", volumeMounts=volumes)],
        volumes=[{"name": "work", "emptyDir": {}}, {"name": "memory", "emptyDir": {"medium": "Memory"}},
                 {"name": "secret", "secret": {"secretName": "private", "defaultMode": 0o400}}])
    cluster.wait_until_ready("dev")
    inside, outside, _ = cluster.sh("dev", "cat /proc/self/uid_map").split()
    assert (inside, cluster.sh("dev", "id -u")) == ("0", "0") and outside != "0"
    assert cluster.sh("dev", "touch /etc/file && chown 5:6 /etc/file && stat -c %u:%g /etc/file") == "5:6"
    cluster.sh("dev", "echo disk >/work/made/file && echo memory >/memory/made/file")
    seen = cluster.sh("dev", "cat /work/made/file /memory/made/file /secret/word", "other")
    assert seen.split() == ["disk", "memory", "hidden"]


def test_annotation_tightens(cluster):
    cluster.create_pod("strict", annotations={"io.agentrt.profile": "strict"})
    cluster.wait_until_ready("strict")
    assert cgroups.read(cgroup_of(cluster, "strict"), "pids.max") == "64"


def test_refusals_show_in_describe(cluster, tmp):
    socket = {"name": "socket", "hostPath": {"path": f"{tmp}/containerd.sock"}}
    with listen(tmp / "containerd.sock", by_full_path=True):
        cluster.create_pod("socket", container(volumeMounts=mounts("socket")), volumes=[socket])
        cluster.create_pod("network", hostNetwork=True)
        cluster.create_pod("pid", hostPID=True)
        cluster.create_pod("privileged", container(securityContext={"privileged": True}))
        for pod, rule in (("socket", "control-socket"), ("network", "host-namespace"), ("pid", "host-namespace"),
                          ("privileged", "privileged")):
            cluster.wait_for(pod, lambda: f"refused by policy [{rule}]" in cluster("describe", "pod", pod).out)
        manual.follow("troubleshooting.md", "A pod does not start", words={"my-pod": "network"})


def test_manual(cluster):
    def restart():
        cluster.daemons.stop("containerd")
        cluster.containerd.start()

    manual.follow("guides/kubernetes.md", "Without Helm", actions={"sudo systemctl restart containerd": restart})
    manual.follow("guides/kubernetes.md", "Run a pod",
                  actions={"kubectl apply -f contrib/kubernetes/pod.yaml": lambda: cluster.schedule("agent")})


def test_workbench_has_the_engines_root(cluster):
    cluster.create("RuntimeClass", "agentrt-workbench", api="node.k8s.io/v1", handler="agentrt-workbench")
    cluster.create_pod("workbench", runtime="agentrt-workbench")
    cluster.wait_until_ready("workbench")
    script = "touch /made; chown app /made; su app -c 'stat -c %u /made /etc/hosts'; head -n1 /proc/self/uid_map"
    made, hosts, *ids = cluster.sh("workbench", script).split()
    assert (made, hosts) == ("1000", "0") and ids[2] != "4294967295"


@pytest.mark.skipif(not os.environ.get("TEST_THOROUGH"), reason="needs TEST_THOROUGH=1")
def test_watch_tells_a_pods_containers_apart(cluster):
    Path("/etc/agentrt").mkdir(exist_ok=True)  # the lane's own /etc
    policy = write_policy(Path("/etc/agentrt"), {"profiles": {"default": {"watch": {"programs": True}}}})
    try:
        cluster.create_pod("watched", container("main"), container("side"), shareProcessNamespace=True)
        cluster.wait_until_ready("watched")
    finally:
        policy.unlink()
    for name in "main", "side":
        cluster.sh("watched", f"/bin/echo {name}; :", name)
    cluster.remove_pods()
    assert [(line["pod"], line["container"], line["args"][1])
            for line in parse(Path("/var/log/agentrt/audit.jsonl").read_text())
            if line.get("program") == "/bin/echo"] == [("watched", name, name) for name in ("main", "side")]
