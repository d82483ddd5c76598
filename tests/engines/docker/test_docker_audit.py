"""The supervisor under Docker."""
from harness import command, lane, seccomp
from harness.audit import parse, supervisors
from harness.docker import IMAGE
from harness.policy import write_policy
from harness.wait import wait_for
from harness.watch import FOR_PROGRAMS, skip_if_the_host_lacks


def agentrt(*args):
    return command.run([lane.BUILD / "agentrt", *args])


def test_denial_memory_and_time_show_after_rm(docker, tmp):
    script = f"{seccomp.probe('keyctl')}; probe allocate 64; sleep 1000"
    result = docker("run", "--rm", "--runtime=agentrt-brief", "--memory=32m", "--cidfile", tmp / "id", IMAGE,
                    "sh", "-c", script)
    assert (result.code, result.out) == (137, "EPERM\n")
    assert not supervisors()
    short_id = (tmp / "id").read_text()[:12]
    kinds = [line["event"] for line in parse(agentrt("audit", "--json", short_id).ok())]
    assert [kind for kind in kinds if kind != "deadline.near"] == [
        "create", "start", "syscall.denied", "limit.memory", "deadline", "exit"]
    for verb in ("audit", "explain"):
        shown = agentrt(verb, short_id).ok()
        assert all(part in shown for part in ("keyctl denied", "limit of 32MiB", "time limit of 3s")), shown


def test_explain_finds_a_running_container_and_its_execs(docker):
    container = docker.launch()
    assert docker("exec", container, "sh", "-c", seccomp.probe("ptrace")).ok() == "EPERM"
    shown = agentrt("explain", container[:6]).ok()
    assert "Changes:" in shown and "ptrace denied to probe" in shown
    assert supervisors(container)
    docker("rm", "--force", container).ok()
    assert not supervisors()


def test_an_alert_pauses_and_then_kills(docker):
    write_policy(docker.custom, {"audit": {"chain": True}, "profiles": {"default": {"alerts": [
        {"on": "syscall.denied", "action": "pause"},
        {"on": "exec", "match": {"args": "forbidden"}, "action": "kill"}]}}})
    container = docker("run", "--detach", "--runtime=agentrt-custom", IMAGE, "sh", "-c",
                       f"{seccomp.probe('keyctl')}; sleep 1000").ok()
    wait_for(lambda: "paused by an alert" in agentrt("audit", container).out, "the pause")
    assert docker.inspect(container)["State"]["Status"] == "running"
    agentrt("--root", parse(agentrt("audit", "--json", container).ok())[0]["root"], "resume", container).ok()
    assert docker("exec", container, "echo", "on").ok() == "on"
    result = docker("exec", container, "echo", "forbidden")
    assert "matches alerts[1]" in result.out + result.err and "forbidden" not in result.out
    assert docker("wait", container).ok() == "137"
    docker("rm", container).ok()
    assert "The log is whole" in agentrt("audit", "--verify", container[:12]).ok()


def test_watch_logs_programs_and_an_alert_acts_on_one(docker):
    write_policy(docker.custom, {"profiles": {"default": {"watch": {"programs": True}, "alerts": [
        {"on": "program.run", "match": {"program": "*/nc"}, "action": "kill"}]}}})
    result = docker("run", "--detach", "--runtime=agentrt-custom", IMAGE, "sleep", "1000")
    skip_if_the_host_lacks(result.err, FOR_PROGRAMS)
    container = result.ok()
    docker("exec", container, "sh", "-c", "/bin/uname -s; /bin/nc -l -p 8000; :")
    assert docker("wait", container).ok() == "137"
    docker("rm", container).ok()
    lines = parse(agentrt("audit", "--json", container).ok())
    assert (["/bin/uname", "-s"], "/bin/busybox") in [(line.get("args"), line.get("parent")) for line in lines]
    assert "/bin/nc" in agentrt("audit", "--summary", container).ok()
