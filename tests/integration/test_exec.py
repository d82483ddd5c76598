"""exec, with flags and with a process file."""
import os
import socket
from pathlib import Path

import pytest

from harness import cgroups, procfs
from harness.bundle import base_process
from harness.terminal import listen


@pytest.fixture
def container(runtime, bundle):
    bundle.process["env"] += ["KEPT=config", "REPLACED=config"]
    return runtime.launch(bundle.namespace("cgroup"))


def test_stdio_and_exit_code(container):
    result = container.exec("sh", "-c", "cat; echo problem >&2; exit 7", input="data")
    assert (result.code, result.out, result.err) == (7, "data", "problem\n")
    assert container.status == "running"


def test_death_by_signal(container):
    assert container.exec("sh", "-c", "kill -KILL $$").code == 137


def test_flags_after_the_id_belong_to_the_program(container):
    assert container.exec("echo", "--tty", "-d", "--help").ok() == "--tty -d --help"


def test_environment_and_folder(container):
    flags = ["--env", "REPLACED=flag", "-e", "ADDED=a,b=c", "--cwd", "/etc"]
    assert container.sh("echo $KEPT $REPLACED $ADDED $PWD", flags) == "config flag a,b=c /etc"
    assert container.exec("env", flags=flags).ok().count("REPLACED=") == 1


def test_user_and_groups(container):
    assert container.sh("id -u; id -G", ["--user", "2000:2001", "-g", "30", "-g", "31"]) == "2000\n2001 30 31"


def test_process_file_replaces_the_config(container):
    process = {**base_process("sh", "-c", "echo $(id -u) $PWD [$KEPT]"),
               "user": {"uid": 2000, "gid": 2000}, "cwd": "/etc"}
    assert container.exec_process(process).ok() == "2000 /etc []"


def test_detached_process_joins_namespaces_and_cgroup(container):
    pid = container.exec_detached("sleep", 1000)
    for kind in procfs.NAMESPACE_FILES:
        assert procfs.namespace_of(pid, kind) == procfs.namespace_of(container.pid, kind), kind
    assert container.bundle.cgroup in cgroups.membership(pid)
    assert cgroups.membership(pid) == cgroups.membership(container.pid)
    assert {container.pid, pid} <= set(container.pids())


def test_exec_into_a_created_container(runtime, bundle):
    container = runtime.create(bundle)
    assert container.sh("hostname") == "box"
    assert container.status == "created"


def test_exec_into_a_stopped_container(container):
    container.kill("KILL").ok()
    container.wait_until_stopped()
    container.exec("true").error("stopped")


@pytest.mark.parametrize("program, phrase", [
    ("missing", "executable file not found in $PATH"),
    ("/missing", "no such file or directory"),
    ("/etc/passwd", "permission denied"),
])
def test_program_that_cannot_run(container, program, phrase):
    result = container.exec(program)
    result.error(program, phrase)
    assert result.code == 255
    assert container.pids() == [container.pid]


@pytest.mark.parametrize("change, phrase", [({"args": []}, "args"), ({"cwd": "etc"}, "cwd"), ({"env": 5}, "env")])
def test_bad_process_file(container, change, phrase):
    container.exec_process({**base_process("true"), **change}).error(phrase)


def test_missing_process_file(container, tmp):
    container.exec(flags=["--process", tmp / "absent.json"]).error("absent.json")


def test_no_program(container):
    container.exec().error("name a command to run")


def test_capability_and_no_new_privs_flags(bare, bundle):
    container = bare.launch(bundle.set("process.capabilities", {}))
    status = procfs.parse_status(container.sh("cat /proc/self/status", ["--cap", "CAP_KILL", "--no-new-privs"]))
    assert (int(status["CapEff"], 16), status["NoNewPrivs"]) == (1 << 5, "1")


def test_process_file_keeps_the_containers_limits(runtime, bundle):
    process = {**bundle.process, "args": ["sh", "-c", "ulimit -Hn; cat /proc/self/oom_score_adj"]}
    bundle.set("process.rlimits", [{"type": "RLIMIT_NOFILE", "soft": 123, "hard": 123}])
    bundle.set("process.oomScoreAdj", 777)
    assert runtime.launch(bundle).exec_process(process).ok().split() == ["123", "777"]


def test_process_file_keeps_the_containers_scheduling(runtime, bundle):
    bundle.set("process.scheduler", {"policy": "SCHED_OTHER", "nice": 9})
    bundle.set("process.ioPriority", {"class": "IOPRIO_CLASS_BE", "priority": 6})
    process = base_process("sh", "-c", "cut -d' ' -f19 /proc/self/stat; ionice")
    assert runtime.launch(bundle).exec_process(process).ok().splitlines() == ["9", "best-effort: prio 6"]


@pytest.mark.parametrize("inheritable, expected", [(["CAP_KILL"], 1 << 5), ([], 0)])
def test_capability_flag_for_a_user_other_than_root(bare, bundle, inheritable, expected):
    container = bare.launch(bundle.set("process.capabilities.inheritable", inheritable))
    result = container.exec("cat", "/proc/self/status", flags=["--user", "2000", "--cap", "CAP_KILL"])
    status = procfs.parse_status(result.ok())
    assert int(status["CapEff"], 16) == int(status["CapAmb"], 16) == expected
    assert ("uid 2000 loses CAP_KILL" in result.err) == (not expected)


def test_capability_that_the_profile_withholds_is_reported(agentrt, bundle):
    result = agentrt.launch(bundle).exec("grep", "CapEff", "/proc/self/status", flags=["--cap", "CAP_KILL"])
    assert int(result.ok().split()[1], 16) == 0
    assert "leaving out CAP_KILL, which the profile default does not give" in result.err


def test_ambient_capability_that_cannot_be_raised_is_reported(bare, bundle):
    bundle.set("process.user.uid", 2000).set("process.capabilities.ambient", ["CAP_KILL"])
    result = bare.run(bundle.command("grep", "CapAmb", "/proc/self/status"))
    assert int(result.ok().split()[1], 16) == 0 and "ambient: leaving out CAP_KILL" in result.err


def test_home_is_that_of_the_execs_own_user(runtime, bundle):
    bundle.add_file("/etc/passwd", "root:x:0:0::/root:/bin/sh\nother:x:7:7::/home/other:/bin/sh\n")
    container = runtime.launch(bundle)
    first = container.sh("echo $HOME")
    assert container.sh("echo $HOME", ["--user", "7"]) == "/home/other" != first
    assert container.sh("echo $HOME", ["--user", "7", "--env", f"HOME={first}"]) == first


def test_home_from_the_config_is_for_every_user(runtime, bundle):
    bundle.process["env"].append("HOME=/tmp")
    assert runtime.launch(bundle).sh("echo $HOME", ["--user", "7"]) == "/tmp"


def test_pidfd_socket(runtime, bundle, tmp):
    def received(listener):
        with listener.accept()[0] as connection:
            kind, [pidfd], _, _ = socket.recv_fds(connection, 64, 1)
        pid = procfs.parse_status(Path(f"/proc/self/fdinfo/{pidfd}").read_text())["Pid"]
        os.close(pidfd)
        return kind, int(pid)

    flags = ["--pidfd-socket", tmp / "pidfd.sock"]
    runtime.try_create(bundle.command("sleep", 1000), *flags).error("--pidfd-socket", "no such file")
    with listen(tmp / "pidfd.sock") as listener:
        container = runtime.create(bundle, *flags)
        assert received(listener) == (b"standard", container.pid)
        pid = container.exec_detached("sleep", 1000, flags=flags)
        assert received(listener) == (b"setns", pid)
