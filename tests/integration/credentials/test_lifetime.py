"""When there is a broker, and how it follows the policy and the pod."""
import os
import signal
from pathlib import Path

import pytest

from harness import command, lane, procfs
from harness.policy import write_policy
from harness.service import HOST, SECRET, write_secret
from harness.wait import settles, wait_for
from harness.workload import CA_FILE, brokers, head

OTHER = "other.example.net"


def test_without_credentials_no_tls_code_is_loaded(agentrt, make_member, set_policy, tmp):
    write_policy(tmp, {"profiles": {"default": {"network": {"allow": [HOST]}}}})
    container = agentrt.launch(make_member())
    assert brokers() == []
    assert container.sh(f"test ! -e {CA_FILE} && echo none$SSL_CERT_FILE") == "none"
    ours = [pid for pid in procfs.live_pids() if procfs.status_of(pid)["Name"].startswith("agentrt")]
    assert ours and not any("libssl" in Path(f"/proc/{pid}/maps").read_text() for pid in ours)
    assert "libssl" not in command.run(["ldd", lane.BUILD / "agentrt"]).ok()

    set_policy()
    agentrt("policy", "reload", container.id).error("start it again")
    assert brokers() == []
    assert container.sh("echo none$TOKEN") == "none"


def test_the_broker_ends_with_the_container(workload):
    connection = workload.connect()
    assert connection.request("/", workload.bearer).status == 200
    assert len(brokers()) == 1
    workload.container.delete("--force").ok()
    assert settles(lambda: not brokers()) and connection.has_ended()


def test_a_restarted_broker_is_still_trusted(workload, service, logged):
    (first,) = brokers()
    os.kill(first, signal.SIGKILL)
    logged("helper.lost", helper="agentrt-proxy")
    assert workload.request("/", {"Authorization": "Bearer of-a-stranger"}).status == 403
    assert workload.request("/", workload.bearer).status == 200
    assert service.last.headers["Authorization"] == f"Bearer {SECRET}" and brokers() != [first]


def test_connections_take_no_process(workload):
    before = procfs.live_pids()
    connections = [workload.connect() for _ in range(20)]
    assert [connection.request("/", workload.bearer).status for connection in connections] == [200] * 20
    assert procfs.live_pids() == before


def test_a_reload_that_fails_leaves_connections_and_rules(workload, agentrt, set_policy, service, logged, tmp):
    kept = workload.connect()
    (tmp / "roots").write_text("no certificate")
    set_policy(paths=["/only"], network={"caFile": str(tmp / "roots")})
    agentrt("policy", "reload", workload.container.id).error("network.caFile")
    set_policy(paths=["/only"], file=str(write_secret(tmp / "short", "x")))
    agentrt("policy", "reload", workload.container.id).error("must hold one line")
    for client in (kept, workload):
        assert client.request("/other", workload.bearer).status == 200


def test_reload(workload, agentrt, set_policy, service, tmp):
    def reload(**policy):
        set_policy(**policy)
        return agentrt("policy", "reload", workload.container.id)
    old = workload.connect()
    assert old.request("/a", workload.bearer).status == 200
    reload(paths=["/b"], file=str(write_secret(tmp / "next", "the-next-value"))).ok()
    assert old.has_ended()
    assert workload.request("/a", workload.bearer).status == 403
    assert workload.request("/b", workload.bearer).status == 200
    assert service.last.headers["Authorization"] == "Bearer the-next-value"

    reload(file=str(tmp / "missing")).error(str(tmp / "missing"))
    assert workload.request("/b", workload.bearer).status == 200

    reload(hosts=[OTHER]).ok()
    workload.trust()
    assert workload.request("/", workload.bearer, host=OTHER).status == 200
    assert service.last.headers["Authorization"] == f"Bearer {SECRET}"
    assert workload.pod.resolve(HOST) is None


def test_reload_takes_a_credential_away(workload, agentrt, service, tmp):
    old = workload.connect()
    assert old.request("/", workload.bearer).status == 200
    write_policy(tmp, {"profiles": {"default": {"network": {"allow": [HOST]}}}})
    agentrt("policy", "reload", workload.container.id).ok()
    assert old.has_ended()
    assert workload.request("/", workload.bearer).status == 200
    assert service.last.headers["Authorization"] == f"Bearer {workload.token}"


def test_a_pod_shares_one_broker(start, service, logged):
    first, second = start(), start()
    service.demand_secret()
    assert len(brokers()) == 1
    assert first.request("/", first.bearer).body == "welcome"
    first.container.delete("--force").ok()
    assert second.request("/", second.bearer).body == "welcome"
    logged("credential.used", id=second.container.id)
    second.container.delete("--force").ok()
    assert settles(lambda: not brokers())


def test_a_pods_containers_need_the_same_credentials(workload, agentrt, make_member, set_policy, tmp):
    for keys in ({"methods": ["GET"]}, {"file": str(write_secret(tmp / "other"))}, {"env": "OTHER"}):
        set_policy(**keys)
        agentrt.run(make_member()).refused("profile")
    assert workload.request("/", workload.bearer, "POST").status == 200


def test_mistakes_in_the_policy(agentrt, make_member, set_policy, secret_file):
    bundle = make_member()
    many = [{"env": f"T{number}", "file": str(secret_file), "hosts": [HOST]} for number in range(32)]
    for keys, phrase in (({"network": {"mode": "open"}}, "open"), ({"others": many}, "32"), ({"hosts": []}, "hosts"),
                         ({"hosts": ["*.com"]}, "hosts"), ({"hosts": ["192.0.2.1"]}, "hosts"), ({"env": "A=B"}, "env"),
                         ({"file": "relative"}, "file"), ({"paths": ["relative"]}, "paths"),
                         ({"methods": ["G T"]}, "methods"), ({"others": many[:1] * 2}, "T0"), ({"path": []}, "path"),
                         ({"prefix": "a b"}, "prefix"), ({"query": ["key="]}, "query")):
        set_policy(**keys)
        agentrt.run(bundle).error(phrase)
    set_policy(others=many[:31])
    assert len(set(agentrt.sh(bundle, "echo $TOKEN $T0 $T30").split())) == 3


def test_a_worker_ends_with_a_client_that_has_pipelined(workload, service):
    service.answer = lambda exchange: None
    connection = workload.connect()
    connection.send(head("/", workload.bearer) * 2)
    wait_for(lambda: service.requests, "the first request")
    connection.close()
    wait_for(lambda: len(brokers()) == 1, "the worker's end")


def test_a_secret_is_never_within_the_workloads_reach(agentrt, start, make_member, set_policy, secret_file, tmp):
    (shared := tmp / "shared").mkdir()
    (shared / "link").symlink_to(secret_file)
    (tmp / "link").symlink_to("shared/link")
    workload = start(make_member().bind(shared, "/shared"))
    for file in (tmp / "link", write_secret(tmp / "late").rename(shared / "secret")):
        set_policy(file=str(file))
        agentrt("policy", "reload", workload.container.id).error("mounted")
        assert "host-path" in agentrt("explain", "--bundle", make_member().bind(shared, "/shared").save()).out


@pytest.mark.parametrize("mode", ["rw", "ro"])
def test_reload_takes_no_roots_that_the_workload_can_change(agentrt, start, make_member, set_policy, hosts, shared,
                                                            mode):
    (shared / "roots.pem").write_text(hosts.certificate.read_text())
    workload = start(make_member().bind(shared, "/shared", mode))
    set_policy(network={"caFile": str(shared / "roots.pem")})
    result = agentrt("policy", "reload", workload.container.id)
    if mode == "rw":
        result.error("network.caFile", "can write")
    else:
        result.ok()
    assert workload.request("/", workload.bearer).status == 200


def test_reload_finds_an_engines_container_by_the_start_of_its_id(agentrt, start, make_member, set_policy, tmp):
    bundle = make_member()
    bundle.id = "0123abcd" * 8
    workload = start(bundle)
    set_policy(methods=["GET"])
    command.run([agentrt.program, "--root", tmp / "other-root", *agentrt.flags, "policy", "reload", "0123abcd"]).ok()
    assert workload.request("/", workload.bearer, "POST").status == 403
