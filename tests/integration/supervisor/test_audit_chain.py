"""`audit.chain` and `audit --verify`."""
import fcntl
import hashlib
import json
import shutil
import socket

import pytest

from harness import lane, seccomp
from harness.audit import events, parse

KEYCTL, BPF = seccomp.probe("keyctl"), seccomp.probe("bpf")


@pytest.fixture(autouse=True)
def chained(own_log, configure):
    configure(audit={"chain": True})


def verify(agentrt, *words):
    result = agentrt("audit", "--verify", "--json", *words)
    assert result.out, result
    report = json.loads(result.out)
    assert result.code == bool(report["problems"]) and ("is not whole" in result.err) == bool(result.code)
    return report


def faults(agentrt, *words):
    return [problem["kind"] for problem in verify(agentrt, *words)["problems"]]


def seal(line):
    """The line's text with the hash that docs/explanation/supervisor.md describes."""
    text = json.dumps({key: value for key, value in line.items() if key != "hash"}, separators=(",", ":"))
    return f'{text[:-1]},"hash":"{hashlib.sha256(text.encode()).hexdigest()}"}}\n'


def test_each_edit_is_found(agentrt, bundle, log):
    agentrt.sh(bundle, f"{KEYCTL}; {BPF}")
    lines = log.read_text().splitlines(keepends=True)
    create, start, keyctl, bpf, end, last = lines
    assert lines == [seal(json.loads(line)) for line in lines]
    shown = agentrt("audit", "--verify", bundle.id).ok()
    assert "The log is whole." in shown and json.loads(last)["hash"] in shown
    assert [denial["count"] for denial in json.loads(agentrt("explain", "--json", bundle.id).ok())["denials"]] == [1, 1]

    milder = {**json.loads(keyctl), "syscall": "nice"}
    bare = json.dumps({key: value for key, value in milder.items() if key not in ("chain", "prev", "hash")}) + "\n"
    for edited, found in [
        ([create, start, keyctl.replace("keyctl", "nice"), bpf, end, last], ["changed"]),
        ([create, start, seal(milder), bpf, end, last], ["changed"]),
        ([create, start, keyctl[:40] + "\n", bpf, end, last], ["removed"]),
        ([create, start, bpf, end, last], ["removed"]),
        (lines[1:], ["removed"]),
        (lines[:3], ["removed"]),
        ([create, start, bpf, keyctl, end, last], ["removed", "reordered"]),
        ([create, start, keyctl, keyctl, bpf, end, last], ["reordered"]),
        ([create, start, keyctl, bare, bpf, end, last], ["inserted"]),
        ([create, start, keyctl, bpf, json.dumps({**json.loads(bare), "seq": 1}) + "\n", end, last], ["inserted"]),
        ([*lines, seal({**milder, "seq": 7, "prev": json.loads(last)["hash"]})], ["inserted"]),
        ([line.replace("\n", "\r\n") for line in lines], []),
    ]:
        log.write_text("".join(edited))
        assert faults(agentrt) == found, edited
    log.write_text("".join([create, start, bpf, end, last]))
    assert f"removed: {bundle.id}: line 3 of {log} has seq 4" in agentrt("audit", "--verify").out


def test_only_the_outside_copy_shows_a_rewritten_chain(agentrt, make_bundle, configure, listen, log, tmp):
    syslog, copy = listen("syslog", socket.SOCK_DGRAM), tmp / "copy"
    configure(audit={"chain": True, "syslog": str(tmp / "syslog")})
    for _ in range(2):
        agentrt.sh(make_bundle(), "true")
    lines = parse(log.read_text())
    copy.write_bytes(b"".join(b"Dec 31 02:00:00 host " + syslog.recv(65536) for _ in lines))
    report = verify(agentrt, "--against", copy)
    assert (report["compared"], report["problems"]) == (2, [])

    forged, previous = "", ""
    for line in lines[:4]:
        text = seal({**line, "prev": previous, **({"args": ["harmless"]} if "args" in line else {})})
        forged, previous = forged + text, json.loads(text)["hash"]
    log.write_text(forged)
    assert faults(agentrt) == []
    assert faults(agentrt, "--against", copy) == ["rewritten", "removed"]
    copy.write_text("nothing\n")
    agentrt("audit", "--verify", "--against", copy).error("no audit.end line")


def test_a_forged_first_line_does_not_pass_a_removal_off_as_rotation(agentrt, make_bundle, log, tmp):
    for _ in range(2):
        agentrt.sh(make_bundle(), "true")
    lines, copy = log.read_text().splitlines(keepends=True), shutil.copy(log, tmp / "copy")
    log.with_name(f"{log.name}.1").touch()
    log.write_text("".join(lines[4:]))
    assert faults(agentrt, "--against", copy) == []

    late = {"v": 1, "time": "2999-01-01T00:00:00Z", "id": "other", "seq": 1, "event": "refuse"}
    log.write_text("".join([json.dumps(late) + "\n", *lines[:4]]))
    assert faults(agentrt, "--against", copy) == ["removed"]


def test_several_writers_make_one_chain(agentrt, bundle, log):
    container = agentrt.launch(bundle)
    call = f"probe syscall {seccomp.number('socket')}"
    scripts = [f"for i in $(seq {first} {first + 9}); do {call} $i; done" for first in range(100, 220, 10)]
    for process in [agentrt.spawn("exec", bundle.id, "sh", "-c", script) for script in scripts]:
        assert process.wait() == 0
    assert (verify(agentrt)["running"], faults(agentrt)) == (1, [])
    container.delete("--force").ok()
    assert [line["seq"] for line in parse(log.read_text())] == list(range(1, 137))
    assert (verify(agentrt)["running"], faults(agentrt)) == (0, [])


def test_a_writer_that_is_stuck_costs_lines_and_not_the_chain(agentrt, bundle):
    container = agentrt.launch(bundle)
    with open(agentrt.root / bundle.id / "audit-counters.1", "r+b") as counters:
        fcntl.lockf(counters, fcntl.LOCK_EX)
        assert container.sh("echo on") == "on"
    container.delete("--force").ok()
    assert [line["count"] for line in events(agentrt, bundle.id, "audit.lost")] == [1]
    assert (verify(agentrt)["lostLines"], faults(agentrt)) == (1, [])


def test_rotation(agentrt, bundle, log):
    container = agentrt.launch(bundle)
    for rotated in (0, 1):
        log.rename(f"{log}.1")
        container.sh("true")
        assert (verify(agentrt)["rotated"], faults(agentrt)) == (rotated, [])
    container.delete("--force").ok()
    log.write_text("".join(log.read_text().splitlines(keepends=True)[1:]))
    assert faults(agentrt) == ["removed"]


def test_rotation_does_not_excuse_a_later_start(agentrt, make_bundle, log):
    agentrt.sh(make_bundle(), "true")
    log.rename(f"{log}.1")
    agentrt.sh(make_bundle(), "true")
    log.write_text("".join(log.read_text().splitlines(keepends=True)[1:]))
    assert faults(agentrt) == ["removed"]


@pytest.mark.parametrize("chain", [True, False])
@pytest.mark.parametrize("is_full_at_end", [True, False])
def test_lost_lines_are_no_fault(agentrt, bundle, configure, fill_disk, chain, is_full_at_end):
    configure(audit={"chain": chain})
    container = agentrt.launch(bundle)
    filler = fill_disk()
    assert container.sh(f"{KEYCTL} # {'x' * 3900}") == "EPERM"  # it is torn, as the last page fills up
    for step in [lambda: container.delete("--force"), filler.unlink][::1 if is_full_at_end else -1]:
        step()
    report = verify(agentrt)
    assert (report["problems"], report["damagedLines"], report["running"]) == ([], 1, 0)
    assert report["lostLines"] >= sum(line["count"] for line in events(agentrt, bundle.id, "audit.lost")) > 1


def test_refusals_failures_and_an_id_that_is_used_again(agentrt, bundle):
    agentrt.sh(bundle, "true")
    agentrt.run(bundle.command("missing")).error("missing")
    agentrt.run(bundle.shell("true").bind("/", "/host")).refused("host-path")
    assert (verify(agentrt)["chained"], faults(agentrt)) == (3, [])


def test_lines_without_a_chain(agentrt, make_bundle, configure, log):
    log.parent.mkdir()
    shutil.copy(lane.TESTS / "fixtures/released-1/audit.jsonl", log)
    agentrt.sh(make_bundle(), "true")
    configure()
    agentrt.sh(make_bundle(), "true")
    lines = log.read_text().splitlines(keepends=True)
    assert json.loads(lines[-1])["event"] == "exit" and "hash" not in json.loads(lines[-1])
    shown = agentrt("audit", "--verify").ok()
    assert "with a chain: 1" in shown and "(set audit.chain): 2" in shown and "whole" not in shown
    log.write_text("".join(lines[:2] + lines[3:]))
    assert faults(agentrt) == ["removed"]


def test_bad_flags(agentrt, tmp):
    agentrt("audit", "--verify").error("open the audit log")
    agentrt("audit", "--verify", "--follow").error("--follow")
    agentrt("audit", "--against", tmp).error("needs --verify")
    agentrt("audit", "--summary").error("has no container's start")


def test_a_summary_with_no_id_is_of_the_container_that_was_created_last(agentrt, make_bundle):
    older = agentrt.launch(make_bundle())
    newer = agentrt.launch(make_bundle())
    older.exec("true").ok()
    assert json.loads(agentrt("audit", "--summary", "--json").ok())["id"] == newer.id
