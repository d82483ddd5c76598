"""The supervisor: what it is, what it records, and what its death leaves."""
import json
import os
import shutil
import signal
import socket
import time
from pathlib import Path

import pytest

from harness import lane, procfs, seccomp
from harness.audit import events, parse, supervisors
from harness.wait import wait_for

KEYCTL = seccomp.probe("keyctl")
CAP_KILL, CAP_NET_ADMIN = 1 << 5, 1 << 12


def kill(pid):
    os.kill(pid, signal.SIGKILL)
    wait_for(lambda: not procfs.is_alive(pid), "its end")


def test_a_run_is_recorded_by_the_time_it_returns(agentrt, bundle):
    agentrt.sh(bundle, "probe allocate 32")
    assert not supervisors(bundle.id)
    create, _, end = lines = events(agentrt, bundle.id)
    assert [(line["v"], line["seq"], line["event"]) for line in lines] == [
        (1, 1, "create"), (1, 2, "start"), (1, 3, "exit")]
    assert (create["profile"], create["uid"], create["args"]) == ("default", 1000, bundle.process["args"])
    assert end["cpuMs"] > 0 and end["wallMs"] >= 0 and 32 << 20 < end["peakMemoryBytes"] < 64 << 20


@pytest.mark.parametrize("timeout", ["none", "1h"])
def test_it_is_confined_and_apart(agentrt, bundle, configure, timeout):
    configure(limits={"timeout": timeout})
    container = agentrt.launch(bundle.set("process.user", {"uid": 0x7fff0100, "gid": 0}))
    found = supervisors(bundle.id)
    assert len(found) == (1 if timeout == "none" else 2)
    for name, pid in found.items():
        wait_for(lambda: procfs.status_of(pid)["Seccomp"] == "2", "its filter")
        status = procfs.status_of(pid)
        # Only the supervisor opens root's files, by its file system uid.
        assert (status["Uid"].split(), status["Groups"], status["NoNewPrivs"]) == (
            [str(0x7fff0101)] * 3 + ["0" if name == "supervisor" else str(0x7fff0101)], "", "1")
        assert procfs.capabilities(status)["CapPrm"] == (
            (0 if timeout == "none" else CAP_KILL) | (CAP_NET_ADMIN if name == "supervisor" else 0))
        assert pid not in container.pids() and os.getsid(pid) != os.getsid(0)
        held = procfs.open_files(pid)
        assert not held & {str(container.output_file), str(agentrt.root / bundle.id)}
        assert any(path.endswith("audit.jsonl") for path in held) == (name == "supervisor")
    filters = seccomp.filters_of(found["supervisor"])
    assert seccomp.allows(filters, seccomp.number("read"))
    for call in ("ptrace", "unlinkat", "renameat", "mount", "setns", "setresuid", "bpf", "fchmodat", "bind"):
        assert not seccomp.allows(filters, seccomp.number(call)), call
    container.delete("--force").ok()
    assert not supervisors(bundle.id)


def test_it_sleeps_while_calls_are_allowed(agentrt, bundle):
    container = agentrt.launch(bundle, "while :; do ls / >/dev/null; echo round; done")
    pid = supervisors(bundle.id)["supervisor"]
    # `start` sends it a message and does not wait, so it may still be busy with that.
    wait_for(lambda: procfs.is_asleep(pid), "it to go back to sleep")
    before, rounds = procfs.status_of(pid)["voluntary_ctxt_switches"], container.output.count("round")
    time.sleep(0.3)
    wait_for(lambda: container.output.count("round") > rounds + 3, "more rounds")
    assert procfs.status_of(pid)["voluntary_ctxt_switches"] == before


def test_denials_of_init_and_of_exec(agentrt, bundle):
    container = agentrt.launch(bundle, f"{KEYCTL}; exec sleep 1000")
    container.wait_for_output("EPERM")
    assert container.sh(seccomp.probe("socket", int(socket.AF_PACKET), 2)) == "EAFNOSUPPORT"
    assert container.sh(seccomp.probe("ptrace")) == "EPERM"
    assert [(line["syscall"], line["rule"], line["comm"], line["count"], line.get("family"))
            for line in events(agentrt, bundle.id, "syscall.denied")] == [
        ("keyctl", "seccomp", "probe", 1, None), ("socket", "seccomp", "probe", 1, socket.AF_PACKET),
        ("ptrace", "seccomp-debug", "probe", 1, None)]
    assert len(events(agentrt, bundle.id, "exec")) == 2


def test_listeners_of_ended_execs_are_closed(agentrt, bundle):
    container = agentrt.launch(bundle)
    folder = Path(f"/proc/{supervisors(bundle.id)['supervisor']}/fd")

    def listeners():
        return sum("seccomp" in os.path.realpath(link) for link in list(folder.iterdir()))
    for _ in range(3):
        assert container.sh(KEYCTL) == "EPERM"
    wait_for(lambda: listeners() == 1, "all but init's listener to close")


def test_a_flood_is_counted(agentrt, bundle, log):
    assert agentrt.sh(bundle, f"probe repeat 30000 {seccomp.number('keyctl')}") == "30000 EPERM"
    assert sum(line["count"] for line in events(agentrt, bundle.id, "syscall.denied")) == 30000
    assert len(log.read_text().splitlines()) < 12


def test_limits_are_recorded_while_it_runs(agentrt, bundle, configure):
    configure(limits={"memory": "32MiB", "pids": 16})
    agentrt.launch(bundle, "probe allocate 64; exec sleep 1000")
    hit, = wait_for(lambda: events(agentrt, bundle.id, "limit.memory"), "the kill")
    assert (hit["limit"], hit["count"]) == (32 << 20, 1)
    agentrt("update", "--pids-limit", 12, bundle.id).ok()
    agentrt("exec", bundle.id, "sh", "-c", "exec probe fork 20 >/dev/null 2>&1").ok()
    hit, = wait_for(lambda: events(agentrt, bundle.id, "limit.pids"), "the refused fork")
    assert (hit["limit"], hit["count"]) == (12, 1)


def test_a_killed_init_is_recorded(agentrt, bundle, configure):
    configure(limits={"memory": "32MiB"})
    assert agentrt.run(bundle.command("probe", "allocate", 64)).code == 137
    assert [line["event"] for line in events(agentrt, bundle.id)][2:] == ["limit.memory", "exit"]


def test_without_its_supervisor_calls_stay_denied(agentrt, bundle):
    container = agentrt.launch(bundle, f"trap '{KEYCTL}' USR1; echo ready; while :; do sleep 0.05; done")
    container.wait_for_output("ready")
    kill(supervisors(bundle.id)["supervisor"])
    container.kill("USR1").ok()
    container.wait_for_output("ENOSYS")
    assert container.sh(KEYCTL) == "ENOSYS"
    container.delete("--force").ok()
    lost, end = events(agentrt, bundle.id)[-2:]
    assert (lost["event"], end["event"]) == ("supervisor.lost", "exit") and end["peakMemoryBytes"] > 0


@pytest.mark.parametrize("missing", ["supervisor", "proxy", "init"])
def test_a_missing_helper_fails_create(make_runtime, bundle, tmp, missing):
    for present in {"supervisor", "proxy", "init"} - {missing}:
        shutil.copy(lane.BUILD / f"agentrt-{present}", tmp)
    alone = make_runtime(Path(shutil.copy(lane.BUILD / "agentrt", tmp)))
    alone.run(bundle).error(f"agentrt-{missing} is missing")


def test_time_limit_warns_asks_and_kills(agentrt, bundle):
    bundle.set("annotations", {"io.agentrt.timeout": "1500ms"})
    result = agentrt.run(bundle.shell("trap 'echo asked' TERM; while :; do sleep 0.05; done"))
    assert (result.code, result.out) == (137, "asked\n")
    *warnings, deadline, end = events(agentrt, bundle.id)[2:]
    # A busy machine may sleep through the last tenth.
    assert [line["event"] for line in warnings] in (["deadline.near"], [])
    assert (deadline["event"], deadline["limit"]) == ("deadline", 1500) and end["wallMs"] >= 3500


def test_time_limit_counts_from_start_and_ends_a_paused_container(agentrt, bundle, configure):
    seconds = max(1, int(lane.TIMEOUT / 60))  # long enough to pause it, also on a slow host
    configure(limits={"timeout": f"{seconds}s"})
    container = agentrt.create(bundle.command("sleep", 1000))
    time.sleep(seconds + 0.1)
    assert [line["event"] for line in events(agentrt, bundle.id)] == ["create"]
    container.start().ok()
    agentrt("pause", bundle.id).ok()
    container.wait_until_stopped()
    assert events(agentrt, bundle.id, "deadline")


def test_a_stalled_supervisor_still_reports_the_time_limit(agentrt, bundle, configure):
    configure(limits={"timeout": "1s"})
    container = agentrt.create(bundle.command("sleep", 1000))
    wait_for(lambda: len(supervisors(bundle.id)) == 2, "the timer to take its name")
    supervisor = supervisors(bundle.id)["supervisor"]
    container.start().ok()
    os.kill(supervisor, signal.SIGSTOP)
    wait_for(lambda: "timer" not in supervisors(bundle.id), "the timer to kill the container and end")
    os.kill(supervisor, signal.SIGCONT)
    container.wait_until_stopped()
    container.delete().ok()
    assert len(events(agentrt, bundle.id, "deadline")) == 1


def test_time_limit_ends_all_in_a_shared_pid_namespace(agentrt, make_bundle):
    pod = agentrt.launch(make_bundle())
    bundle = make_bundle().namespace("pid", procfs.namespace_path(pod.pid, "pid"))
    container = agentrt.launch(bundle.set("annotations", {"io.agentrt.timeout": "1s"}),
                               "sleep 1000 & exec sleep 1000")
    wait_for(lambda: not container.pids(), "its processes to end")
    assert pod.status == "running"


@pytest.mark.parametrize("victim", ["supervisor", "timer"])
@pytest.mark.parametrize("paused", [False, True])
def test_time_limit_does_not_lapse(agentrt, bundle, configure, victim, paused):
    configure(limits={"timeout": "1h"})
    container = agentrt.launch(bundle)
    if paused:
        agentrt("pause", bundle.id).ok()
    kill(supervisors(bundle.id)[victim])
    container.wait_until_stopped()
    wait_for(lambda: not supervisors(bundle.id), "the other to end")
    container.delete().ok()
    assert "a process that kept its time limit" in agentrt("audit", bundle.id).ok()


def test_time_limit_does_not_lapse_when_both_are_asked_to_end(agentrt, bundle, configure):
    configure(limits={"timeout": "1h"})
    container = agentrt.launch(bundle)
    pids = supervisors(bundle.id).values()
    for pid in pids:
        wait_for(lambda: procfs.status_of(pid)["Seccomp"] == "2", "its filter")
        os.kill(pid, signal.SIGSTOP)
        wait_for(lambda: procfs.status_of(pid)["State"][0] == "T", "it to stop")
    for pid in pids:
        os.kill(pid, signal.SIGTERM)
        os.kill(pid, signal.SIGCONT)
    container.wait_until_stopped()


def kill_both_at_once(container_id):
    pids = supervisors(container_id).values()
    assert len(pids) == 2
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
        wait_for(lambda: procfs.status_of(pid)["State"][0] == "T", "it to stop")
    for pid in pids:
        os.kill(pid, signal.SIGKILL)
    wait_for(lambda: not supervisors(container_id), "their end")


@pytest.mark.parametrize("profile", ["default", "dev"])
def test_time_limit_does_not_lapse_when_both_are_killed(agentrt, bundle, profile):
    agentrt.flags += ["--profile", profile]
    container = agentrt.launch(bundle.set("annotations", {"io.agentrt.timeout": "1h"}))
    assert container.sh("sleep 1000 >/dev/null 2>&1 & echo started") == "started"
    kill_both_at_once(bundle.id)
    container.wait_until_stopped()
    assert not container.pids()
    container.delete().ok()
    assert events(agentrt, bundle.id, "supervisor.lost")[0]["rule"] == "timeout"


def test_a_time_limit_leaves_the_workload_pid_1(agentrt, bundle):
    assert agentrt.sh(bundle.set("annotations", {"io.agentrt.timeout": "1h"}), "echo $$ $PPID") == "1 0"


def test_no_exec_once_both_are_gone_from_a_shared_pid_namespace(agentrt, make_bundle):
    pod = agentrt.launch(make_bundle())
    bundle = make_bundle().namespace("pid", procfs.namespace_path(pod.pid, "pid"))
    container = agentrt.launch(bundle.set("annotations", {"io.agentrt.timeout": "1h"}))
    kill_both_at_once(bundle.id)
    container.exec("true").error("supervisor", "policy needs it")


@pytest.mark.parametrize("profile", ["default", "dev", "compat"])
def test_the_agent_can_read_why(agentrt, bundle, profile):
    agentrt.flags += ["--profile", profile]
    denial, = parse(agentrt.sh(bundle, f"""{KEYCTL} >/dev/null; cd /run/agentrt
        ! touch new && ! (echo >>denials.jsonl) && cat denials.jsonl"""))
    assert denial["explanation"].startswith("keyctl denied to probe [seccomp]; no profile allows it")


def test_the_agent_can_read_its_limits(agentrt, bundle, configure):
    configure(limits={"timeout": "1h"})
    container = agentrt.create(bundle.command("sleep", 1000), umask=0o077)
    container.start().ok()
    agentrt("update", "--memory", 1 << 29, bundle.id).ok()
    assert json.loads(container.sh("cat /run/agentrt/limits.json")) == {
        "version": 1, "profile": "default", "memoryBytes": 1 << 29, "milliCpus": 1000, "pids": 256,
        "diskBytes": None, "timeoutMs": 3600000, "network": "allowlist"}
    assert 3500 < int(container.sh("cat /run/agentrt/deadline")) - time.time() <= 3600


def test_a_profile_can_hide_that(agentrt, bundle, configure):
    configure(showDenials=False)
    assert agentrt.sh(bundle, f"{KEYCTL}; ! ls /run/agentrt 2>/dev/null") == "EPERM"
    assert events(agentrt, bundle.id, "syscall.denied")


def test_no_mount_point_is_left_in_a_bound_run(agentrt, bundle, shared):
    agentrt.sh(bundle.bind(shared, "/run"), "true")
    assert not list(shared.iterdir())


def test_it_does_not_start_before_the_timer_knows_the_time_limit(agentrt, bundle, configure):
    configure(limits={"timeout": "1s"})
    container = agentrt.create(bundle)
    supervisor = supervisors(bundle.id)["supervisor"]
    os.kill(supervisor, signal.SIGSTOP)
    result = agentrt("start", container.id)
    os.kill(supervisor, signal.SIGCONT)
    result.error("the supervisor does not answer", "policy needs it")
