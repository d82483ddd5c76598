"""The log's sinks, and what happens when they fail."""
import json
import socket
import subprocess

import pytest

from harness import seccomp
from harness.audit import events, parse
from harness.wait import wait_for

KEYCTL = seccomp.probe("keyctl")


@pytest.fixture
def listen(tmp):
    made = []

    def bind(name, kind):
        made.append(socket.socket(socket.AF_UNIX, kind))
        made[-1].bind(str(tmp / name))
        made[-1].settimeout(10)
        return made[-1]
    yield bind
    for each in made:
        each.close()


@pytest.fixture
def fill_disk(log, host_mount):
    log.parent.mkdir()
    host_mount("-t", "tmpfs", "-o", "size=8k", "tmpfs", log.parent)

    def fill():
        subprocess.call(["dd", "if=/dev/zero", f"of={log.parent}/filler", "bs=1k"], stderr=subprocess.DEVNULL)
        return log.parent / "filler"
    return fill


def test_concurrent_writers_keep_lines_whole(agentrt, make_bundle, log):
    calls = "; ".join(f"probe repeat 20 {seccomp.number('socket')} {family}" for family in range(100, 150))
    bundles = [make_bundle().shell(f"({calls}) >/dev/null") for _ in range(4)]
    for process in [agentrt.spawn("run", "--bundle", bundle.save(), bundle.id) for bundle in bundles]:
        assert process.wait() == 0
    lines = parse(log.read_text())
    assert sum(line.get("count", 0) for line in lines) == 4 * 50 * 20
    for bundle in bundles:
        numbers = sorted(line["seq"] for line in lines if line["id"] == bundle.id)
        assert numbers == list(range(1, len(numbers) + 1))
    assert log.stat().st_mode & 0o777 == 0o600


def test_the_workloads_words_stay_data(agentrt, bundle, log):
    script = r"""name=$(printf '/tmp/a"\n\033[2J\377'); cp /bin/probe "$name"; "$name" syscall """
    agentrt.run(bundle.command("sh", "-c", script + str(seccomp.number("keyctl")), "\x9b", "x" * 9000)).ok()
    create, _, denial, _ = parse(log.read_bytes().decode("ascii"))
    assert denial["comm"] == r'a"\x0a\x1b[2J\xff' and create["truncated"]
    shown = agentrt("audit", bundle.id).ok().split("\n")
    assert len(shown) == 4 and all(line.isprintable() for line in shown)


def test_syslog_and_socket(agentrt, bundle, configure, listen, tmp):
    syslog, stream = listen("syslog", socket.SOCK_DGRAM), listen("stream", socket.SOCK_STREAM)
    stream.listen(16)
    configure(audit={"syslog": str(tmp / "syslog"), "socket": str(tmp / "stream")})
    agentrt.sh(bundle, KEYCTL)
    stored = events(agentrt, bundle.id)
    heads, bodies = zip(*(syslog.recv(65536).decode().split(" ", 1) for _ in stored))
    assert heads == ("<86>agentrt:", "<86>agentrt:", "<85>agentrt:", "<86>agentrt:")
    assert list(map(json.loads, bodies)) == stored
    received = []
    while len(received) < len(stored):
        with stream.accept()[0] as connection, connection.makefile() as file:
            received += parse(file.read())
    assert sorted(received, key=lambda line: line["seq"]) == stored


def test_a_sink_that_is_not_read_stalls_nothing(agentrt, bundle, configure, listen, tmp):
    deaf = listen("deaf", socket.SOCK_DGRAM)
    configure(audit={"socket": str(tmp / "deaf")})
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as filler, pytest.raises(BlockingIOError):
        while True:
            filler.sendto(b"", socket.MSG_DONTWAIT, deaf.getsockname())
    assert agentrt.sh(bundle, KEYCTL) == "EPERM"
    assert [(line["sink"], line["count"]) for line in events(agentrt, bundle.id, "audit.lost")] == [("socket", 4)]


def test_a_full_disk_stalls_nothing_and_is_recorded(agentrt, bundle, fill_disk):
    filler = fill_disk()
    container = agentrt.launch(bundle)
    assert container.sh(KEYCTL) == "EPERM"
    filler.unlink()
    container.delete("--force").ok()
    assert [(line["sink"], line["count"]) for line in events(agentrt, bundle.id, "audit.lost")] == [("file", 4)]


def test_a_required_log_must_take_the_line(agentrt, bundle, configure, fill_disk):
    configure(audit={"required": True})
    fill_disk()
    agentrt.run(bundle).error("policy requires the audit log", "full")


def test_a_log_that_cannot_be_opened(agentrt, bundle, configure, log):
    log.mkdir(parents=True)
    result = agentrt.run(bundle)
    assert result.code == 0 and "missing from the audit log" in result.err
    configure(audit={"required": True})
    agentrt.run(bundle).error("policy requires the audit log", str(log))


@pytest.mark.parametrize("way", ["copytruncate", "rename"])
def test_rotation(agentrt, bundle, log, way):
    container = agentrt.launch(bundle)
    follower = agentrt.spawn("audit", "--json", "--follow", bundle.id)
    assert [json.loads(follower.stdout.readline())["event"] for _ in range(2)] == ["create", "start"]
    aside = log.with_name(log.name + ".1")
    if way == "rename":
        log.rename(aside)
    else:
        aside.write_bytes(log.read_bytes())
        log.write_bytes(b"")
    container.sh(KEYCTL)
    container.delete("--force").ok()
    assert {json.loads(follower.stdout.readline())["event"] for _ in range(3)} == {"exec", "syscall.denied", "exit"}
    follower.terminate()
    assert sorted(line["seq"] for line in events(agentrt, bundle.id)) == [1, 2, 3, 4, 5]


def test_writing_to_a_removed_log_counts_as_loss(agentrt, bundle, log):
    container = agentrt.launch(bundle)
    log.unlink()
    container.delete("--force").ok()
    assert wait_for(lambda: events(agentrt, bundle.id, "audit.lost"), "the loss")[0]["count"] == 1
