"""The supervisor under Docker."""
import json

from harness import command, lane, seccomp
from harness.audit import parse, supervisors
from harness.docker import IMAGE
from harness.policy import write_policy
from harness.wait import wait_for
from harness.watch import FOR_FILES, skip_if_the_host_lacks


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


def test_a_name_stands_for_the_id(docker):
    container = docker.launch("exec sleep 1000", "--name", "first-task")
    docker("rename", "first-task", "task").ok()
    assert "Changes:" in agentrt("explain", "task").ok()
    assert "network.services" in agentrt("allow", "task", "db:5432").err
    agentrt("policy", "reload", "task").ok()
    docker("kill", "task").ok()
    assert {line["id"] for line in parse(agentrt("audit", "--json", "task").ok())} == {container}
    agentrt("explain", "first-task").error("does not exist", "that Docker still has")


def test_a_name_comes_before_the_start_of_an_id_but_not_before_a_whole_one(docker):
    def found(word):
        return json.loads(agentrt("explain", "--json", word).ok())["id"]

    first = docker.launch()
    second = docker.launch("exec sleep 1000", "--name", first[:8])
    assert found(first[:8]) == second
    docker("rm", "--force", first).ok()
    docker("rename", second, first).ok()
    assert found(first) == first


def test_resume_finds_what_an_alert_paused_and_nothing_else(docker, tmp):
    write_policy(docker.custom, {"profiles": {"default": {"alerts": [{"on": "syscall.denied", "action": "pause"}]}}})
    container = docker("run", "--detach", "--runtime=agentrt-custom", "--name", "alerted", IMAGE, "sh", "-c",
                       f"{seccomp.probe('keyctl')}; sleep 1000").ok()
    wait_for(lambda: "paused by an alert" in agentrt("audit", container).out, "the pause")
    docker("exec", container, "true").failed("agentrt resume")
    agentrt("--root", tmp / "other", "resume", container).error("does not exist")
    agentrt("resume", "alerted").ok()
    assert docker("exec", container, "echo", "on").ok() == "on"

    other = docker.launch()
    docker("pause", other).ok()
    agentrt("resume", other[:12]).error("no alert has paused")
    docker("unpause", other).ok()


def test_uninstall_warns_of_running_containers(docker, tmp):
    def uninstall():
        agentrt("install", "docker", "--config", tmp / "daemon.json").ok()
        return agentrt("uninstall", "docker", "--config", tmp / "daemon.json")

    container = docker.launch()
    assert "still runs 1 container;" in uninstall().err
    docker("rm", "--force", container).ok()
    result = uninstall()
    assert result.ok() and not result.err


def test_watch_logs_programs_and_files_and_an_alert_acts(docker):
    write_policy(docker.custom, {"profiles": {"default": {"watch": {"programs": True, "files": True}, "alerts": [
        {"on": "program.run", "match": {"program": "*/nc"}, "action": "kill"}]}}})
    result = docker("run", "--detach", "--runtime=agentrt-custom", "--volume", "/data", IMAGE, "sleep", "1000")
    skip_if_the_host_lacks(result.err, FOR_FILES)
    container = result.ok()
    docker("exec", container, "sh", "-c", "/bin/uname -s >/data/name; /bin/nc -l -p 8000; :")
    assert docker("wait", container).ok() == "137"
    docker("rm", "--volumes", container).ok()
    lines = parse(agentrt("audit", "--json", container).ok())
    assert ("write", "/data/name") in [(line.get("change"), line.get("path")) for line in lines]
    assert (["/bin/uname", "-s"], "/bin/busybox") in [(line.get("args"), line.get("parent")) for line in lines]
    assert "/bin/nc" in agentrt("audit", "--summary", container).ok()
