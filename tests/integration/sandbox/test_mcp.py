"""The tools of `mcp`, and how long their sandboxes last."""
import base64
import contextlib
import os
import signal
import time
from pathlib import Path

import pytest

from harness import audit, lane, procfs
from harness.mcp import META, Client, text_of
from harness.policy import use_profile, write_policy
from harness.wait import wait_for

PNG = base64.b64decode("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==")
TAKE_FREE_PIDS = """
import os, time
started = 0
while started < 50:
    try:
        os.posix_spawnp("sleep", ["sleep", "1000"], os.environ)
        started += 1
    except OSError:
        time.sleep(0.01)
"""
both_modes = pytest.mark.parametrize("mode", [[], ["--fresh"]], ids=["kept", "fresh"])


@pytest.fixture
def client(agentrt):
    with Client(agentrt) as client:
        yield client


def processes_whose(file, matches):
    found = []
    for pid in procfs.live_pids():
        with contextlib.suppress(OSError):
            found += [pid] if matches(Path(f"/proc/{pid}/{file}").read_text(errors="replace")) else []
    return found


def processes_with(words):
    return processes_whose("cmdline", lambda line: line.split("\0")[:-1] == words.split())


def children_of(pid):
    return processes_whose("status", lambda status: f"PPid:\t{pid}\n" in status)


def containers(runtime):
    return runtime("list", "--quiet").ok().split()


def test_a_command_and_its_state(sandbox):
    with Client(sandbox.runtime, "--env", "GREETING=hello") as client:
        result = client.call("run", command="cat; echo $GREETING; printf 'a\\0\\377' >&2; exit 3", stdin="in\n")
        outcome = result["structuredContent"]
        assert (outcome["stdout"], outcome["stderr"], outcome["exitCode"]) == ("in\nhello\n", "a\ufffd\ufffd", 3)
        assert result["isError"] and text_of(result) == "in\nhello\n\n[stderr]\na\ufffd\ufffd\n[exit code 3]"
        assert client.sh("cat; ls /proc/self/fd").split() == ["0", "1", "2", "3"]

        client.sh("mkdir sub; echo kept >/tmp/a; (while echo tick; do touch /tmp/alive; sleep 0.01; done) &")
        assert client.sh("pwd; cat /tmp/a", cwd="sub").split() == [client.sh("echo $HOME") + "/sub", "kept"]
        client.sh("for i in 1 2 3; do rm -f /tmp/alive; until [ -e /tmp/alive ]; do sleep 0.01; done; done")
        assert "nowhere: No such file" in client.failure("run", command="true", cwd="nowhere")
    assert sandbox.sessions() == {}


def test_long_output_keeps_both_ends(agentrt):
    with Client(agentrt, "--max-output", "1KiB") as client:
        outcome = client.call("run", command="seq 300000; printf 'x'>&2; yes é | head -9999 | tr -d '\\n' >&2")
        head, missing, tail = outcome["structuredContent"]["stdout"].replace("\n[", "|").replace("]\n", "|").split("|")
        whole = "".join(f"{number}\n" for number in range(1, 300001))
        assert (head, tail, missing) == (whole[:512], whole[-512:], f"{len(whole) - 1024} bytes left out")
        assert outcome["structuredContent"]["truncated"] and "\ufffd" not in outcome["structuredContent"]["stderr"]
        assert not client.call("run", command="head -c 1024 /dev/zero")["structuredContent"]["truncated"]


@both_modes
def test_no_argument_lengthens_the_operators_time_limit(agentrt, mode):
    with Client(agentrt, "--timeout", "1s", *mode) as client:
        asked = [client.begin("run", command="echo up; setsid sleep 1001 & sleep 1001", timeout_seconds=seconds)
                 for seconds in (0.5, 1000, None)]
        job = client.call("run", command="sleep 1001", background=True)["structuredContent"]["job"]
        results = [client.answer(number)["result"] for number in asked]
        results.append(client.call("job", job=job, wait_seconds=1000))
        for result, limit in zip(results, ["500ms; give a higher", *["1s; only the user"] * 3]):
            assert (result["structuredContent"]["exitCode"], result["structuredContent"]["timedOut"]) == (124, True)
            assert f"killed at the time limit of {limit}" in text_of(result)
        assert results[1]["structuredContent"]["stdout"] == "up\n"
        assert processes_with("sleep 1001") == []


def test_calls_run_side_by_side_and_can_be_cancelled(sandbox):
    with Client(sandbox.runtime) as client:
        client.sh("mkfifo /tmp/meet")
        reader = client.begin("run", command="cat /tmp/meet")
        doomed = client.begin("run", command="(setsid sleep 1002 &); trap '' TERM; sleep 1002")
        client.sh("echo met >/tmp/meet")
        assert text_of(client.answer(reader)["result"]) == "met\n"
        wait_for(lambda: len(processes_with("sleep 1002")) == 2, "the command")
        client.cancel(doomed)
        wait_for(lambda: not processes_with("sleep 1002"), "its end")
        assert client.sh("echo on") == "on" and client.unclaimed == []


def test_a_command_cannot_break_later_calls(client):
    client.call("run", command="kill -9 -1")
    assert client.sh("echo on") == "on"
    assert "time limit" in client.failure("run", command="kill -STOP $PPID; sleep 1010", timeout_seconds=0.5)
    assert processes_with("sleep 1010") == []
    client.sh("true")
    for pid in wait_for(lambda: processes_with("/dev/agentrt-init --tool"), "the spare"):
        os.kill(pid, signal.SIGSTOP)
    assert client.sh("echo on", timeout_seconds=10) == "on"


def test_a_process_that_stops_all_others_hangs_neither_a_call_nor_the_end(sandbox):
    with Client(sandbox.runtime) as client:
        client.call("run", command="while :; do kill -STOP -1; done", background=True)
        wait_for(lambda: "was stopped during set-up" in text_of(client.call("run", command=":", timeout_seconds=0.1)),
                 "a call whose process is stopped before it runs")
    assert sandbox.sessions() == {}


def test_a_sandbox_with_no_pid_left_names_the_way_out(root_sandbox, tmp):
    with Client(use_profile(root_sandbox.runtime, tmp, limits={"pids": 12})) as client:
        client.ok("write_file", path="fill.py", content=TAKE_FREE_PIDS)
        client.sh("echo kept >note; python3 fill.py &")
        [name] = root_sandbox.sessions()
        wait_for(lambda: f'"agentrt sandbox stop {name}"' in text_of(client.call("list_files")), "the remedy")
        root_sandbox("stop", name).ok()
        assert client.sh("cat note") == "kept"


def test_a_background_command(client):
    script = "mkfifo go; echo one; read <go; getent hosts example.com; echo two; read <go; exit 4"
    started = client.call("run", command=script, background=True)
    job = started["structuredContent"]["job"]
    assert started["structuredContent"]["exitCode"] is None and f"job {job} is running" in text_of(started)
    wait_for(lambda: "one" in client.ok("job", job=job), "its first line")
    client.sh("echo >go")
    seen = []
    wait_for(lambda: seen.append(client.ok("job", job=job, wait_seconds=0.05)) or "two" in seen[-1], "its second line")
    assert "one" not in "".join(seen) and "[sandbox: " in "".join(seen) and "example.com" in "".join(seen)
    waiting = client.begin("job", job=job, wait_seconds=1000)
    client.sh("echo >go")
    assert client.answer(waiting)["result"]["structuredContent"]["exitCode"] == 4
    assert "reported already" in client.failure("job", job=job)

    job = client.call("run", command="sleep 1003", background=True)["structuredContent"]["job"]
    assert client.call("job", job=job, stop=True)["structuredContent"]["exitCode"] == 137
    assert processes_with("sleep 1003") == []


def test_background_commands_are_bounded(client):
    for _ in range(16):
        client.ok("run", command="sleep 1000", background=True)
    assert "16 commands run in the background" in client.failure("run", command="true", background=True)
    assert client.sh("echo on") == "on"


@pytest.mark.skipif(not os.environ.get("TEST_THOROUGH"), reason="waits five seconds; run with TEST_THOROUGH=1")
def test_a_long_call_shows_progress(client):
    number = client.send("tools/call", {"name": "run", "arguments": {"command": "sleep 1000"}},
                         meta={**META, "progressToken": "p"})
    assert client.read() == {"jsonrpc": "2.0", "method": "notifications/progress",
                             "params": {"progressToken": "p", "progress": 5}}
    client.cancel(number)


def test_files(sandbox):
    with Client(sandbox.runtime, "--max-output", "1KiB") as client:
        assert client.ok("write_file", path="a/b/note", content="x" + "é" * 600) == "wrote 1201 bytes to a/b/note"
        client.ok("write_file", path="~/a/b/note", content="!", append=True)
        assert client.ok("read_file", path="a/b/note") == (
            "x" + "é" * 511 + "\n[the file goes on; read more with offset 1023]")
        assert client.ok("read_file", path="a/b/note", offset=1023) == "é" * 89 + "!"
        assert client.sh("stat -c %u a/b/note") == client.sh("id -u")

        data = base64.b64encode(PNG + bytes(100_000)).decode()
        client.ok("write_file", path="plot.txt", content=data, encoding="base64")
        assert client.call("read_file", path="plot.txt")["content"] == [
            {"type": "image", "mimeType": "image/png", "data": data}]
        assert client.ok("read_file", path="plot.txt", encoding="base64", length=3).startswith("iVBO\n")
        client.sh("cp plot.txt /tmp/huge; truncate -s 6M /tmp/huge; ln -s a/b link; touch $'new\\nline'; mkfifo fifo")
        client.sh(r"head -c 50 plot.txt >/tmp/half; printf '\377\330\377' >/tmp/jpeg; printf 'caf\351' >/tmp/latin")
        assert client.ok("read_file", path="/tmp/latin").startswith("caf\ufffd\n[bytes that are not UTF-8 are shown as")
        assert client.ok("list_files", depth=3).splitlines() == [
            "a/", "a/b/", "a/b/note\t1202", "fifo", "link -> a/b", "new\\x0aline\t0", f"plot.txt\t{len(PNG) + 100_000}"]
        assert client.ok("list_files", path="/usr", depth=9).endswith("list a smaller part, or search with find]")

        for path, phrase in [("/tmp/huge", "scale it down"), ("/bin/sh", "neither UTF-8 text nor a picture"),
                             ("fifo", "not a regular file"), ("/dev/zero", "not a regular file"),
                             ("/tmp/half", "picture is incomplete"), ("/tmp/jpeg", "picture is incomplete"),
                             ("a", "use list_files"), ("none", "No such file")]:
            assert phrase in client.failure("read_file", path=path)
        assert "Read-only file system; write to HOME" in client.failure("write_file", path="/usr/x", content="")


def test_file_tools_see_only_what_the_sandboxs_user_does(agentrt, workspace, outside):
    (workspace / "closed").write_text("root's")
    (workspace / "closed").chmod(0o600)
    (workspace / "out").symlink_to(outside.canary)
    with Client(agentrt, "--workspace", workspace) as client:
        assert "Permission denied" in client.failure("read_file", path="closed")
        assert "No such file" in client.failure("read_file", path="out")
        assert "No such file" in client.failure("write_file", path="out", content="x")
        assert "No such file" in client.failure("list_files", path=f"../../..{outside.path}")
        client.ok("write_file", path="made", content="x")
    assert (workspace / "made").stat().st_uid == workspace.stat().st_uid


@both_modes
def test_a_result_has_its_own_denials(agentrt, mode):
    with Client(agentrt, *mode) as client:
        for script, phrase in [("unshare -U true", '"nested" to seccomp.allowGroups'),
                               ("getent hosts example.com", "example.com"),
                               *[(f"echo >/dev/tcp/192.0.2.{n}/443", f"192.0.2.{n}:443 denied") for n in (7, 8)]]:
            result = client.call("run", command=script)
            [denial] = result["structuredContent"]["denials"]
            assert phrase in denial["explanation"] and f"[sandbox: {denial['explanation']}]" in text_of(result)
        assert client.call("run", command="true")["structuredContent"]["denials"] == []


def test_calls_are_in_the_audit_log(agentrt, client):
    client.sh("echo one")
    client.ok("list_files", path="/tmp")
    [container] = containers(agentrt)
    assert [(line["tool"], line["subject"]) for line in audit.events(agentrt, container, "call")] == [
        ("run", "echo one"), ("list_files", "/tmp")]


@both_modes
def test_redact_masks_a_secret_in_every_call(agentrt, mode, workspace):
    secret = "made-up-secret-0123456789"
    (workspace / "keys").write_text(f"a {secret} b\n")
    with Client(agentrt, "--redact", "--secret", "KEY@api.example.com", "--workspace", workspace, *mode,
                env={**os.environ, "KEY": secret}) as client:
        assert [client.sh("cat keys") for _ in range(3)] == ["a [REDACTED] b"] * 3
        assert client.ok("read_file", path="keys", offset=3) == "REDACTED] b\n"
        assert client.sh("echo $KEY") not in ("", "[REDACTED]")
        assert secret.encode() not in Path(f"/proc/{client.process.pid}/environ").read_bytes()


def test_the_process_that_parses_has_no_privilege(client):
    client.sh("true")
    status = procfs.status_of(client.process.pid)
    assert "0" not in status["Uid"].split() and int(status["CapPrm"], 16) == 0
    assert (status["Seccomp"], status["NoNewPrivs"]) == ("2", "1")
    held = [os.readlink(fd) for fd in Path(f"/proc/{client.process.pid}/fd").iterdir() if int(fd.name) > 2]
    assert [name for name in held if name.startswith("/")] == []


@both_modes
@pytest.mark.parametrize("how", ["stdin", signal.SIGTERM, signal.SIGKILL])
def test_the_sandbox_goes_with_the_client(root_sandbox, mode, how):
    client = Client(root_sandbox.runtime, *mode)
    client.ok("run", command="sleep 1004", background=True)
    client.begin("run", command="sleep 1004")
    wait_for(lambda: len(processes_with("sleep 1004")) == 2, "the commands")
    [monitor] = children_of(client.process.pid)
    client.process.stdin.close() if how == "stdin" else client.process.send_signal(how)
    assert client.process.wait(lane.TIMEOUT) == (-9 if how == signal.SIGKILL else 0)
    wait_for(lambda: monitor not in procfs.live_pids(), "the clean-up", timeout=lane.TIMEOUT * (how == signal.SIGKILL))
    assert (processes_with("sleep 1004"), root_sandbox.runtime.leftovers(), root_sandbox.sessions()) == ([], [], {})


def test_the_next_server_clears_what_a_killed_one_left(root_sandbox):
    with Client(root_sandbox.runtime) as living:
        living.sh("echo mine >file")
        killed = Client(root_sandbox.runtime)
        killed.sh("sleep 1005 &")
        os.kill(*children_of(killed.process.pid), signal.SIGKILL)
        assert killed.process.wait(lane.TIMEOUT) == 125
        wait_for(lambda: not processes_with("sleep 1005"), "the sandbox's end")
        assert len(root_sandbox.sessions()) == 2

        def is_cleared_by_a_new_server():
            root_sandbox.runtime("mcp").ok()
            return len(root_sandbox.sessions()) == 1
        # A worker of the killed server holds the session's locks until it has ended too.
        wait_for(is_cleared_by_a_new_server, "a server to clear the session")
        assert living.sh("cat file") == "mine"


def test_a_named_session_keeps_its_files_and_with_keep_its_processes(sandbox, session):
    with Client(sandbox.runtime, *session) as client:
        client.sh("echo first >note; sleep 1006 &")
        assert sandbox.sh("cat ~/note", *session).ok() == "first"
        sandbox.runtime("allow", "s", "example.com").ok()
        assert [client.sh("cat note") for _ in range(3)] == ["first"] * 3
        running = client.begin("run", command="sleep 1009")
        wait_for(lambda: processes_with("sleep 1009"), "the command")
        sandbox("stop", "s").ok()
        assert client.answer(running)["result"]["structuredContent"]["exitCode"] == 143
        wait_for(lambda: not children_of(*children_of(client.process.pid)), "the end of the workers")
        assert sandbox.sessions()["s"]["status"] == "stopped"
        assert "was started again" in client.ok("run", command="sleep 1006 &")
    assert sandbox.sessions()["s"]["status"] == "stopped" and processes_with("sleep 1006") == []
    assert sandbox.sessions()["s"]["flags"]["allow"] == ["example.com"]
    with Client(sandbox.runtime, *session, "--keep") as client:
        assert client.sh("cat note; sleep 1006 >/dev/null 2>&1 &") == "first"
    assert sandbox.sessions()["s"]["status"] == "running" and processes_with("sleep 1006")


def test_fresh_uses_each_spare_once(sandbox):
    with Client(sandbox.runtime, "--fresh") as client:
        assert "snapshot" not in [tool["name"] for tool in client.ask("tools/list")["result"]["tools"]]
        used = set()
        for _ in range(3):
            [spare] = wait_for(lambda: len(ids := containers(sandbox.runtime)) == 1 and set(ids) - used, "a spare")
            assert client.sh("ls -A ~ /tmp | grep mark; touch ~/mark /tmp/mark; sleep 1007 &") == ""
            assert len(audit.events(sandbox.runtime, spare, "call")) == 1
            used.add(spare)
        wait_for(lambda: not processes_with("sleep 1007"), "the end of what the calls left")


def test_a_spare_is_not_used_once_the_policy_has_changed(agentrt, tmp):
    use_profile(agentrt, tmp, limits={"memory": "1GiB"})
    with Client(agentrt, "--fresh") as client:
        client.ask("server/discover")
        use_profile(agentrt, tmp, limits={"memory": "32MiB"})
        result = client.call("run", command="head -c 64M /dev/zero | tail")
        assert result["structuredContent"]["oomKilled"]

        client.sh("true")
        wait_for(lambda: len(processes_with("/dev/agentrt-init --tool")) == len(containers(agentrt)) == 1, "the spare")
        broken = write_policy(tmp, "{")
        assert f"policy {broken}: line 1" in client.failure("run", command="true")


def test_a_spare_does_not_spend_the_profiles_time_limit(agentrt, tmp):
    use_profile(agentrt, tmp, limits={"timeout": "1s"})
    with Client(agentrt, "--fresh") as client:
        client.ask("server/discover")
        time.sleep(1.2)
        [spare] = containers(agentrt)
        result = client.call("run", command="sleep 1000")
        assert result["structuredContent"]["timedOut"] and "timeout_seconds" not in text_of(result)
        assert [line["event"] for line in audit.events(agentrt, spare, "start", "call", "deadline")][:3] == [
            "start", "call", "deadline"]


def test_fresh_settles_the_workspace_between_calls(agentrt, project):
    with Client(agentrt, "--fresh", "--workspace", project.path) as client:
        for number in range(3):
            client.sh(f"git config user.name n{number}")
            assert client.sh("git config user.name") == f"n{number}"
        assert ".vscode" in text_of(client.call("run", command="mkdir .vscode; echo {} >.vscode/tasks.json"))


def test_each_new_sandbox_checks_for_planted_symlinks(agentrt, workspace):
    (workspace / "a/data").mkdir(parents=True)
    with Client(agentrt, "--fresh", "--workspace", workspace, "--ro", f"{workspace}/a/data:/data") as client:
        client.ask("server/discover")
        (workspace / "a").rename(workspace / "b")
        (workspace / "a").symlink_to("b")
        client.sh("true")
        assert "could have planted the symlink" in client.failure("run", command="true")


def test_snapshots(sandbox):
    with Client(sandbox.runtime) as client:
        steps = [client.begin("run", command="sleep 0.1; echo one >note; sleep 1008 &"), client.begin("snapshot"),
                 client.begin("write_file", path="note", content="two"), client.begin("snapshot", name="second")]
        assert [text_of(client.answer(step)["result"]) for step in steps][1::2] == [
            "Took the snapshot 1.", "Took the snapshot second."]
        assert processes_with("sleep 1008")
        job = client.call("run", command="touch later; sleep 1008", background=True)["structuredContent"]["job"]
        client.ok("rollback", name="1")
        assert processes_with("sleep 1008") == [] and "exit code" in client.failure("job", job=job, wait_seconds=100)
        assert client.ok("run", command="cat *") == "one\n"
        client.ok("rollback", name="second")
        assert client.ok("read_file", path="note") == "two"

        assert "there is a snapshot 1 already" in client.failure("snapshot", name="1")
        client.ok("remove_snapshot", name="1")
        assert 'no snapshot "1"; there are: second' in client.failure("rollback", name="1")
    assert sandbox("list").ok().count("\n") == 0


def test_a_model_reaches_no_snapshot_but_its_own(root_sandbox):
    try:
        root_sandbox.sh("echo private >~/note", "--session", "theirs").ok()
        root_sandbox("snapshot", "theirs", "golden").ok()
        with Client(root_sandbox.runtime) as client:
            for tool in "rollback", "remove_snapshot":
                assert 'no snapshot "golden"; there are: none' in client.failure(tool, name="golden")
                assert "use only letters" in client.failure(tool, name="../golden")
            client.ok("snapshot", name="golden")
        for mode in [], ["--fresh"]:
            with Client(root_sandbox.runtime, "--from", "golden", *mode) as client:
                seen = [client.sh("echo more >>note; cat note").split() for _ in range(2)]
                assert seen == [["private", "more"], ["private", "more", *([] if mode else ["more"])]]
    finally:
        root_sandbox("remove", "theirs")
        root_sandbox("remove", "--snapshot", "golden")


def test_snapshots_are_bounded_by_the_disk_limit(agentrt):
    with Client(agentrt, "--disk", "4MiB") as client:
        client.sh("head -c 3M /dev/urandom >data")
        client.ok("snapshot", name="below")
        client.ok("rollback", name="below")
        client.ok("remove_snapshot", name="below")
        client.sh("head -c 3M /dev/urandom >more")
        client.ok("snapshot")
        assert "or of 4MiB together; remove some first" in client.failure("snapshot")
        client.ok("remove_snapshot", name="1")
        client.ok("snapshot")


def test_a_review_is_kept_and_rolled_back(sandbox, session, workspace):
    with Client(sandbox.runtime, *session, "--workspace", workspace, "--review") as client:
        client.ok("write_file", path="wanted", content="x")
        assert client.ok("snapshot") == "Took the snapshot 1."
        client.ok("write_file", path="mistake", content="x")
        client.ok("rollback", name="1")
        assert client.ok("list_files") == "wanted\t1\n"
    sandbox("remove", "--snapshot", "s+1").ok()
    assert list(workspace.iterdir()) == []
    sandbox("apply", "s").ok()
    assert [path.name for path in workspace.iterdir()] == ["wanted"]


@pytest.mark.parametrize("profile", ["strict", "dev", "workbench"])
def test_other_profiles(agentrt, profile):
    with Client(agentrt, "--profile", profile) as client:
        path = "~/note" if profile == "strict" else "/etc/note"
        client.ok("write_file", path=path, content="one")
        client.ok("snapshot")
        client.sh(f"echo two >{path}")
        client.ok("rollback", name="1")
        assert client.ok("read_file", path=path) == "one"
    with Client(agentrt, "--profile", profile, "--fresh") as client:
        assert [client.sh(f"echo one >>{path}; cat {path}") for _ in range(2)] == ["one"] * 2


def test_limits_are_explained_and_the_next_call_works(agentrt):
    with Client(agentrt, "--memory", "32MiB", "--disk", "4MiB") as client:
        result = client.call("run", command="tail /dev/zero")
        assert result["structuredContent"]["oomKilled"] and "memory" in text_of(result)
        assert "--disk" in client.failure("run", command="head -c 6M /dev/zero >big; sleep 1000")
        assert "was started again" in client.ok("run", command="rm big")
