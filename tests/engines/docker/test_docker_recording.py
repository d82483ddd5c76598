"""`network.record` as a key of the policy."""
import json

import pytest

from harness import command, lane
from harness.docker import IMAGE
from harness.network import RESOLVER
from harness.policy import write_policy
from harness.service import HOST, SECRET, Service, write_secret

RUN = ["run", "--runtime=agentrt-custom", f"--dns={RESOLVER}"]


@pytest.fixture
def record_in(docker, hosts, tmp):
    Service(hosts).answer = lambda exchange: exchange.reply(f"{exchange.path} {SECRET}")
    return lambda path: write_policy(docker.custom, {"profiles": {"default": {
        "network": {"record": str(path), "requests": [{"hosts": [HOST]}], "caFile": str(hosts.certificate)},
        "credentials": [{"env": "TOKEN", "file": str(write_secret(tmp / "secret")), "hosts": [HOST]}]}}})


def get(path):
    return ["wget", "-qO-", f"http://{HOST}{path}"]


def paths_in(file):
    return [entry["request"]["url"].removeprefix(f"http://{HOST}")
            for entry in json.loads(file.read_text())["log"]["entries"]]


def test_each_start_gets_a_file_that_a_sandbox_replays(docker, record_in, hosts, tmp):
    (folder := tmp / "recordings").mkdir()
    record_in(folder)
    container = docker(*RUN, "--detach", IMAGE, "sleep", "1000").ok()
    assert docker("exec", container, *get("/first")).ok().startswith("/first ")
    docker("run", "--rm", "--runtime=agentrt-custom", f"--network=container:{container}", IMAGE, *get("/joined")).ok()
    command.run([lane.BUILD / "agentrt", "--policy", docker.custom / "policy.json", "policy", "reload", container]).ok()
    docker("exec", container, *get("/reloaded")).ok()
    docker("restart", "--time=0", container).ok()
    docker("exec", container, *get("/again")).ok()
    docker("rm", "--force", container).ok()

    first, second = sorted(folder.iterdir())
    assert [paths_in(first), paths_in(second)] == [["/first", "/joined", "/reloaded"], ["/again"]]
    assert container in first.name and first.stat().st_mode & 0o777 == 0o600
    assert SECRET not in first.read_text()

    hosts.reset()
    replayed = command.run([lane.BUILD / "agentrt", "sandbox", "--replay", first, "--",
                            "curl", "-sS", f"http://{HOST}/joined"], cwd=tmp)
    assert replayed.ok().startswith("/joined agentrt_") and hosts.connections == []


def test_a_place_that_cannot_be_used_is_named(docker, record_in, tmp):
    record_in(tmp / "missing/run.har")
    docker(*RUN, "--rm", IMAGE, "true").failed(f"create failed: network.record: {tmp}/missing")
    record_in(f"{tmp}/missing/")
    docker(*RUN, "--rm", IMAGE, "true").failed(f"network.record: {tmp}/missing")

    (tmp / "recordings").mkdir()
    record_in(tmp / "recordings/run.har")
    docker(*RUN, "--rm", f"--volume={tmp}/recordings:/mnt", IMAGE, "true").failed("refused by policy")
    container = docker(*RUN, "--detach", IMAGE, "sleep", "1000").ok()
    docker("exec", container, *get("/kept")).ok()
    docker(*RUN, "--rm", IMAGE, "true").failed("network.record: another container is recording")
    assert paths_in(tmp / "recordings/run.har") == ["/kept"]
