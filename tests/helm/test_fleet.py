"""docs/guides/kubernetes.md on a real cluster, from image to uninstall. Each test goes on where the last one ended."""
import json
import os
import platform
import time
import urllib.request
from pathlib import Path

import pytest

from harness import audit, cgroups, command, containerd, costs, lane, metrics
from harness.engine import agentrt_processes
from harness.fleet import ENGINE_CGROUP
from harness.kubernetes import NODE, container
from harness.service import HOST, Service
from harness.wait import settles

pytestmark = [pytest.mark.slow, pytest.mark.no_runtime("it installs an archive of its own"), pytest.mark.skipif(
    not os.environ.get("TEST_THOROUGH"), reason="the chart on a whole cluster; run: TEST_THOROUGH=1 tests/run helm")]
GUIDE = "guides/kubernetes.md"
SYSTEM = "--namespace=agentrt-system"
POLICY = Path("/etc/agentrt/policy.json")
PODS = f"{lane.CGROUP}/kubepods"
STATE = Path("/run/containerd/runc/k8s.io")
MANY = 50


def eventually(fleet, condition):
    """Each look runs kubectl, so it looks seldom."""
    assert settles(lambda: condition() or time.sleep(1), 15 * lane.TIMEOUT), (
        fleet("get", "pods", "--all-namespaces").out + fleet("events", "--all-namespaces", "--types=Warning").out)


def node_state():
    """All that the chart may change, but the audit log."""
    places = ["/opt/agentrt", "/run/agentrt", "/var/lib/agentrt", *map(str, Path("/etc/agentrt").glob("*")),
              *map(str, Path("/etc/containerd").glob("*"))]
    return {place for place in places if os.path.lexists(place)}, containerd.CONFIG.read_text()


@pytest.fixture(scope="module")
def untouched(fleet):
    return node_state()


def agent(fleet):
    [pod] = fleet.get("pods", SYSTEM, "--selector=app.kubernetes.io/component=node")["items"]
    return pod


def scrape(fleet):
    with urllib.request.urlopen(f"http://{agent(fleet)['status']['podIP']}:9464/metrics") as answer:
        return answer.read().decode()


def printed(fleet):
    return audit.parse(fleet("logs", SYSTEM, "daemonset/agentrt", "--container=audit").ok())


def instances(fleet):
    """Which containers run in the default namespace's pods."""
    return {status["containerID"]: status["state"] for pod in fleet.get("pods")["items"]
            for status in pod["status"]["containerStatuses"]}


def cgroup_of(pod):
    return next(folder[folder.index(lane.CGROUP):] for folder in cgroups.folders(PODS)
                if folder.endswith(pod["metadata"]["uid"]))


def pod_spec(name, *containers, runtime="agentrt", namespace="default", **spec):
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": namespace}, "spec": {
        "runtimeClassName": runtime, "terminationGracePeriodSeconds": 1,
        "containers": containers or [container()], **spec}}


def create(fleet, *pods):
    fleet("create", "-f", "-", input=json.dumps({"apiVersion": "v1", "kind": "List", "items": pods})).ok()


def offer(fleet, policy):
    fleet("patch", "configmap", "agentrt-policy", SYSTEM, "--patch", json.dumps({"data": {"policy.json": policy}})).ok()


def set_secrets(fleet, values):
    fleet("patch", "secret", "agentrt-secrets", SYSTEM, "--patch", json.dumps({"stringData": values})).ok()


def edit_policy(operator, **changes):
    """As the guide does after an edit of the ConfigMap itself. Returns once the node has it."""
    file = operator.folder / "policy.json"
    policy = json.loads(file.read_text())
    file.write_text(json.dumps({**policy, **changes, "profiles": {**policy["profiles"], **changes["profiles"]}}))
    operator.change("--set-file policy=policy.json --force-conflicts").ok()
    wanted = operator("sha256sum policy.json").ok()[:12]
    eventually(operator.fleet, lambda: operator.fleet.labels()["policy"] == wanted)


def test_build_the_image(operator, untouched):
    operator.follow(GUIDE, "Build the image")
    operator.push_image()


@pytest.mark.parametrize("fault", ["doctor", "restart"])
def test_a_failed_install_leaves_the_node_as_it_was(operator, fleet, untouched, fault):
    image = "registry.example.com/agentrt:0.2.0"
    if fault == "doctor":
        image = operator.push_variant("incomplete", "rm libexec/agentrt/agentrt-proxy")
    fleet.failing_restarts = 1000 * (fault == "restart")
    operator(f"helm install agentrt contrib/helm/agentrt {SYSTEM} --create-namespace --set image={image}").ok()
    words = {"doctor": "agentrt-proxy is missing", "restart": "this failed: systemctl restart containerd"}[fault]
    eventually(fleet, lambda: any(words in message for message in fleet.events("InstallFailed")))
    # Between two attempts.
    eventually(fleet, lambda: node_state() == untouched and not os.path.exists("/var/log/agentrt"))
    assert (fleet.labels(), fleet.restarts) == ({}, 0)
    operator(f"helm uninstall agentrt {SYSTEM}").ok()
    eventually(fleet, lambda: not fleet.get("pods", SYSTEM)["items"])
    fleet.failing_restarts = 0
    assert node_state() == untouched


def test_install(operator, fleet):
    operator.follow(GUIDE, "Install")
    assert fleet.labels().items() >= {"ready": "true", "profile-strict": "true", "profile-dev": "true"}.items()
    assert fleet.restarts == 1


def test_a_nodes_account_can_only_label_that_node(fleet):
    fleet.create("Node", "another")
    token = fleet("create", "token", "agentrt", SYSTEM, "--bound-object-kind=Pod",
                  f"--bound-object-name={agent(fleet)['metadata']['name']}").ok()
    fleet("label", "node", "another", "agentrt.io/ready=true", "--token", token).failed("only the node that it runs on")
    for change in (["label", "node", NODE, "role=gpu"], ["label", "node", NODE, "kubernetes.io/arch-"],
                   ["taint", "node", NODE, "a=b:NoSchedule"]):
        fleet(*change, "--token", token).failed("only the labels below agentrt.io/")
    fleet("delete", "node", "another").ok()


def test_run_a_pod(operator, fleet):
    operator.follow(GUIDE, "Run a pod")
    assert fleet.get("pod", "agent")["spec"]["overhead"]


def test_require_the_class(operator, fleet):
    def refuses():
        return fleet("run", "trial", "--image=none", "--dry-run=server").code != 0
    operator.follow(GUIDE, "Require the class", {
        "kubectl label namespace default agentrt.io/required=true": lambda: eventually(fleet, refuses)})


def test_the_stronger_tiers(operator, fleet):
    operator.follow(GUIDE, "Add the stronger tiers")
    kernels = {fleet("exec", pod, "--", "uname", "-r").ok() for pod in ("agent", "gvisor", "microvm")}
    assert len(kernels) == 3 and platform.release() in kernels


def test_change_the_policy(operator, fleet, hosts):
    create(fleet, pod_spec("restarting", container(script="until rm /tmp/end 2>/dev/null; do sleep 1; done")))
    fleet.wait_until_ready("restarting")
    before, restarts = instances(fleet), fleet.restarts
    operator.follow(GUIDE, "Change the policy")
    assert (instances(fleet), fleet.restarts) == (before, restarts)
    assert metrics.parse(scrape(fleet))["containers_stale"] == 0 and not fleet.events("ReloadFailed")

    fleet("exec", "restarting", "--", "touch", "/tmp/end")
    eventually(fleet, lambda: fleet.status("restarting")["containerStatuses"][0]["restartCount"])
    fleet.wait_until_ready("restarting")
    assert fleet.sh("restarting", "wget -qO- http://web.example.com/hello") == "hello"
    fleet("delete", "pod", "restarting").ok()


def test_helm_refuses_a_bad_policy(operator, fleet):
    good = fleet.get("configmap", "agentrt-policy", SYSTEM)["data"]
    operator("""sed 's/"network"/"netwrok"/' policy.json >bad.json""").ok()
    operator.change("--set-file policy=bad.json").failed("line 4, column 17: profiles.default.netwrok: unknown key")
    assert fleet.get("configmap", "agentrt-policy", SYSTEM)["data"] == good


@pytest.mark.parametrize("mistake, words", [
    (('"network"', '"netwrok"'), 'did you mean "network"'),
    (('"version": 1,', '"version": 1, "audit": {"path": "/var/log/other.jsonl"},'), "remove audit.path"),
    (('"gvisor": {', '"renamed": {'), "pods still run under the profile gvisor")])
def test_a_node_keeps_the_last_good_policy(fleet, hosts, mistake, words):
    good, labels = POLICY.read_text(), fleet.labels()
    offer(fleet, good.replace(*mistake))
    eventually(fleet, lambda: any(words in message for message in fleet.events("PolicyRejected")))
    assert (POLICY.read_text(), fleet.labels()) == (good, labels)
    assert metrics.parse(scrape(fleet)).items() >= {"policy_rejected": 1, "policy_valid": 1}.items()
    assert fleet.sh("agent", "wget -qO- http://web.example.com/hello", "agent") == "hello"
    offer(fleet, good)
    eventually(fleet, lambda: metrics.parse(scrape(fleet))["policy_rejected"] == 0)


def test_a_teams_profile_and_its_secret(operator, fleet, hosts):
    operator.follow(GUIDE, "Teams and their secrets")
    secret = Path("/etc/agentrt/secrets/team-a")
    credential = {"env": "TOKEN", "file": str(secret), "hosts": [HOST]}
    set_secrets(fleet, {"ca.pem": hosts.certificate.read_text()})
    operator.change("--set runtimeClasses.team-a=native,runtimeClasses.brief=native").ok()
    edit_policy(operator, namespaces={"team-a": {"defaultProfile": "team-a"}}, profiles={
        "team-a": {"credentials": [credential], "network": {"caFile": str(secret.with_name("ca.pem"))}},
        "brief": {"limits": {"timeout": "5s"}}})
    fleet("create", "namespace", "team-a").ok()
    eventually(fleet, lambda: fleet("get", "serviceaccount/default", "--namespace=team-a").code == 0)
    create(fleet, pod_spec("own", namespace="team-a"), pod_spec("foreign", runtime="agentrt-team-a"))
    eventually(fleet, lambda: 'the namespace default may not use the profile "team-a"' in fleet("events").out)
    fleet("wait", "--for=condition=Ready", "pod/own", "--namespace=team-a", "--timeout=80s").ok()

    service = Service(hosts)
    [pid] = [pid for pid in costs.processes(cgroup_of(fleet.get("pod", "own", "--namespace=team-a")))
             if Path(f"/proc/{pid}/cmdline").read_text().split("\0")[:2] == ["sleep", "1000"]]
    placeholder = fleet("exec", "own", "--namespace=team-a", "--", "sh", "-c", "echo $TOKEN").ok()

    def sent():
        """BusyBox cannot check certificates, so the lane's curl stands in for the workload."""
        command.run(["nsenter", f"--net=/proc/{pid}/ns/net", "curl", "--fail", f"https://{HOST}/",
                     "--cacert", f"/proc/{pid}/root/dev/agentrt-ca.pem",
                     "--header", f"Authorization: Bearer {placeholder}"]).ok()
        return service.last.headers["Authorization"]
    assert "agentrt_" in placeholder and sent() == "Bearer the-real-token"
    set_secrets(fleet, {"team-a": "the-next-token", ".dotted": "any key"})
    eventually(fleet, lambda: secret.read_text() == "the-next-token")
    assert sent() == "Bearer the-next-token"
    assert secret.with_name(".dotted").read_text() == "any key"
    fleet("delete", "pod", "foreign").ok()


@pytest.mark.parametrize("path, words", [
    ("/var/lib/kubelet/pods/{uid}/volumes/kubernetes.io~secret/secrets", "exposes another pod's files"),
    ("/run/agentrt/.secrets", "exposes agentrt's own /run/agentrt"),
    ("/opt/agentrt/chart", "exposes the programs in /opt/agentrt to changes")])
def test_no_host_path_to_the_charts_files(fleet, path, words):
    create(fleet, pod_spec("prying", container(volumeMounts=[{"name": "host", "mountPath": "/host"}]), volumes=[
        {"name": "host", "hostPath": {"path": path.format(**agent(fleet)["metadata"])}}]))
    eventually(fleet, lambda: words in fleet("describe", "pod", "prying").out)
    fleet("delete", "pod", "prying").ok()


def test_a_profile_in_use_stays_though_its_secret_is_bad(fleet):
    def is_rejected_for(words):
        return any(words in message for message in fleet.events("PolicyRejected"))
    good = POLICY.read_text()
    set_secrets(fleet, {"team-a": ""})
    eventually(fleet, lambda: is_rejected_for("/etc/agentrt/secrets/team-a"))
    without = json.loads(good)
    del without["namespaces"], without["profiles"]["team-a"]
    offer(fleet, json.dumps(without))
    eventually(fleet, lambda: is_rejected_for("pods still run under the profile team-a"))
    assert POLICY.read_text() == good
    offer(fleet, good)
    set_secrets(fleet, {"team-a": "the-last-token"})
    eventually(fleet, lambda: metrics.parse(scrape(fleet))["policy_rejected"] == 0)
    fleet("delete", "pod", "own", "--namespace=team-a").ok()


def test_find_denials(operator, fleet):
    operator.follow(GUIDE, "Find out what was denied")
    fleet("debug", "agent", "--image=busybox:stable", "--profile=general", "--", "true").ok()
    eventually(fleet, lambda: "give kubectl debug --profile=baseline" in fleet("describe", "pod", "agent").out)
    denials = [line for line in printed(fleet) if line["event"] == "net.denied"]
    # Of an image's several tags, containerd may report any.
    assert {(line["namespace"], line["pod"], line["container"], line["image"].partition(":")[0]) for line in denials
            if line["host"] == "web.example.com"} == {("default", "agent", "agent", "docker.io/library/busybox")}
    command.run(["promtool", "check", "metrics"], input=scrape(fleet)).ok()


def test_a_project_from_an_init_container(fleet):
    """It leaves notes on the node, which the uninstall must take along."""
    mounts = {"volumeMounts": [{"name": "work", "mountPath": "/work"}]}
    create(fleet, pod_spec("job", container(script="ls -d /work/app/.git", **mounts), restartPolicy="Never",
                           initContainers=[container("checkout", "mkdir -p /work/app/.git/hooks", **mounts)],
                           volumes=[{"name": "work", "emptyDir": {}}]))
    eventually(fleet, lambda: fleet.status("job")["phase"] == "Succeeded")
    assert list(Path("/var/lib/agentrt/workspaces").glob("*.leftovers.json"))
    fleet("delete", "pod", "job").ok()


def test_a_time_limit_and_probes(fleet):
    probe = {"exec": {"command": ["true"]}, "periodSeconds": 1, "timeoutSeconds": 10}
    create(fleet, pod_spec("brief", runtime="agentrt-brief", restartPolicy="Never"),
           pod_spec("probed", container(readinessProbe={**probe, "successThreshold": 5})))
    eventually(fleet, lambda: fleet.status("brief")["phase"] == "Failed")
    described = fleet("describe", "pod", "brief").ok()
    assert "agentrt: stopped at the time limit of 5s" in described, described
    fleet.wait_until_ready("probed")
    fleet("delete", "pod", "brief", "probed").ok()
    first, rest = [line for line in printed(fleet) if line["event"] == "exec" and line.get("pod") == "probed"]
    assert "count" not in first and rest["count"] >= 4


def test_a_failed_upgrade_leaves_the_node_as_it_was(operator, fleet, hosts):
    def state():
        return node_state(), os.readlink("/opt/agentrt/libexec"), fleet.labels(), fleet.restarts, instances(fleet)
    before, failures = state(), len(fleet.events("InstallFailed"))
    operator.change("--set image=" + operator.push_variant("incomplete", "rm libexec/agentrt/agentrt-proxy")).ok()
    eventually(fleet, lambda: len(fleet.events("InstallFailed")) > failures)
    assert state() == before
    assert fleet.sh("agent", "wget -qO- http://web.example.com/hello", "agent") == "hello"


def test_upgrade_under_running_pods(operator, fleet, hosts):
    before, version, restarts = instances(fleet), os.readlink("/opt/agentrt/libexec"), fleet.restarts
    operator.push_variant("0.2.1", "echo newer >>VERSIONS")
    operator.follow(GUIDE, "Upgrade")
    assert os.readlink("/opt/agentrt/libexec") != version
    assert (instances(fleet), fleet.restarts) == (before, restarts)
    for pod in ("gvisor", "microvm"):
        assert fleet("exec", pod, "--", "echo", "alive").ok() == "alive"
    assert not [line for line in printed(fleet) if line["event"] == "create" and line.get("pod") == "agent"]


def test_costs_of_the_node(fleet):
    group = cgroup_of(agent(fleet))
    time.sleep(10)
    before = costs.cpu_seconds(group)
    for _ in range(2):
        scrape(fleet)
        time.sleep(30)
    memory, millicores = costs.mebibytes(costs.processes(group)), (costs.cpu_seconds(group) - before) / 60 * 1000
    print(f"\nthe chart's pod: {memory:.1f} MiB, {millicores:.2f} millicores")
    assert 0 < memory < 3 * 16, "its containers request 16 MiB each"
    print(command.run(["du", "-sm", *Path("/opt/agentrt/versions").iterdir()]).ok())


def test_many_pods_leave_nothing(fleet):
    def traces():
        mounts = [line.split()[4] for line in Path("/proc/self/mountinfo").read_text().splitlines()]
        return {*mounts, *cgroups.folders(), *agentrt_processes(), *Path("/run/agentrt").glob(".elsewhere/*"),
                *STATE.glob("[!.]*"), *STATE.glob(".spares/*")}

    def used():
        return costs.cpu_seconds(ENGINE_CGROUP) + costs.cpu_seconds(PODS) - costs.cpu_seconds(own)

    def helpers():
        return [pid for pid, name in costs.processes(ENGINE_CGROUP).items() if name.startswith("agentrt")]
    own, log = cgroup_of(agent(fleet)), Path("/var/log/agentrt/audit.jsonl")
    fleet("delete", "pods", "--all").ok()
    fleet("label", "namespace", "default", "agentrt.io/required-").ok()
    eventually(fleet, lambda: not helpers() and fleet("run", "trial", "--image=none", "--dry-run=server").code == 0)
    clean = traces()
    for runtime in (None, "agentrt"):
        began, logged = used(), log.stat().st_size
        create(fleet, *(pod_spec(f"many-{number}", runtime=runtime) for number in range(MANY)))
        fleet("wait", "--for=condition=Ready", "pods", "--all", "--timeout=20m", timeout=1200).ok()
        memory, before_scrape = costs.mebibytes(helpers()), costs.cpu_seconds(own)
        running = metrics.parse(scrape(fleet))['containers{profile="default",tier="native"}']
        scraping = costs.cpu_seconds(own) - before_scrape
        assert running == (2 * MANY if runtime else 0)
        fleet("delete", "pods", "--all", timeout=1200).ok()
        eventually(fleet, lambda: not traces() - clean)
        print(f"\na pod under {runtime or 'runc'}: {(used() - began) / MANY * 1000:.0f} ms of CPU,",
              f"{memory / MANY:.2f} MiB in helpers, {(log.stat().st_size - logged) / MANY:.0f} bytes of log;",
              f"a scrape: {scraping * 1000:.0f} ms of CPU")


def test_no_uninstall_under_running_pods(operator, fleet):
    operator.follow(GUIDE, "Run a pod")
    operator(f"helm uninstall agentrt {SYSTEM}").failed("could not be stopped without it: 1 (default/agent)")
    assert fleet.sh("agent", "echo alive", "agent") == "alive"


def test_uninstall(operator, fleet, untouched):
    operator.follow(GUIDE, "Uninstall")
    assert (node_state(), fleet.labels()) == (untouched, {})
    eventually(fleet, lambda: not fleet.get("pods", "--all-namespaces")["items"] and not agentrt_processes())
    kinds = "runtimeclasses,clusterroles,clusterrolebindings,validatingadmissionpolicies,daemonsets,jobs,sa"
    assert "agentrt" not in fleet("get", kinds, "--all-namespaces", "--output=name").ok()
    assert not list(STATE.glob(".*"))
    assert Path("/var/log/agentrt/audit.jsonl").stat().st_size
