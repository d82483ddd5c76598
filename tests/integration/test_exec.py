"""exec, with flags and with a process file."""
import pytest

from harness import cgroups, procfs
from harness.bundle import base_process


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
    assert sorted(container.pids()) == sorted([container.pid, pid])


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
