"""docker run and its common flags."""
import pytest

from harness import cgroups, lane, procfs
from harness.docker import IMAGE
from harness.seccomp import probe
from harness.terminal import spawn_on_terminal


def test_container_is_hardened(docker):
    status = procfs.parse_status(docker.run("cat", "/proc/self/status").ok())
    assert status["Uid"] == status["Gid"] == "1000 1000 1000 1000"
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
    assert set(procfs.capabilities(status).values()) == {0}


def test_only_scratch_is_writable(docker):
    script = "id -u; touch /tmp/a /run/b $HOME/c && echo scratch; touch /d 2>&1; true"
    assert docker.sh(script).splitlines() == ["1000", "scratch", "touch: /d: Read-only file system"]


def test_baseline_holds_when_unconfined(docker):
    assert docker.sh(probe("unshare", 0), "--security-opt", "seccomp=unconfined") == "EPERM"


def test_stdin_stdout_and_stderr(docker):
    result = docker.run("sh", "-c", "cat >/dev/stdout; echo problem >/dev/stderr", flags=["-i"], input="data")
    assert (result.code, result.out, result.err) == (0, "data", "problem\n")


def test_terminal(docker):
    assert docker.sh("tty", "-t") == "/dev/pts/0"


def test_interactive_terminal(docker):
    process, terminal = spawn_on_terminal(docker, "run", "--rm", "-it", "--runtime=agentrt", IMAGE, "sh")
    with terminal:
        terminal.expect("$ ")
        terminal.type("echo $((6 * 7)); exit 3\r")
        terminal.expect("42")
        assert process.wait(lane.TIMEOUT) == 3


def test_init(docker):
    assert docker.sh("cat /proc/1/comm; id -u", "--init").split() == ["docker-init", "1000"]


def test_bind(docker, shared):
    (shared / "in").write_text("data")
    docker.sh("cat /data/in >/data/out", "-v", f"{shared}:/data")
    assert (shared / "out").read_text() == "data"


def test_read_only_bind(docker, shared):
    assert "Read-only" in docker.run("touch", "/data/file", flags=["-v", f"{shared}:/data:ro"]).err


def test_named_volume_and_tmpfs(docker):
    mounts = procfs.parse_mounts(docker.sh("cat /proc/self/mountinfo", "-v", "named:/data", "--tmpfs", "/fast"))
    assert "rw" in mounts["/data"].options and mounts["/fast"].kind == "tmpfs"


@pytest.mark.parametrize("user, expected", [("2000:2001", "2000 2001"), ("other", "2000 2000"), ("0", "1000 1000")])
def test_user(docker, user, expected):
    assert docker.sh("echo $(id -u) $(id -g)", "--user", user) == expected


def test_limits(docker):
    container = docker.launch("exec sleep 1000", "--memory=64m", "--cpus=0.5", "--pids-limit=40")
    cgroup = f"{lane.CGROUP}/{container}"
    assert (cgroups.memory_limit(cgroup), cgroups.cpu_limit(cgroup)) == (64 << 20, 0.5)
    assert cgroups.read(cgroup, "pids.max") == "40"


def test_memory_limit_kills(docker):
    container = docker.launch("exec probe allocate 128", "--memory=32m", "--memory-swap=32m")
    assert docker("wait", container).ok() == "137"


def test_network_is_attached_and_can_be_joined(docker):
    first = docker.launch()
    address = docker.inspect(first)["NetworkSettings"]["Networks"]["bridge"]["IPAddress"]
    assert f"inet {address}/" in docker.sh("ip address show eth0", f"--network=container:{first}")


@pytest.mark.parametrize("args, code, phrase", [
    (["sh", "-c", "echo ran; exit 42"], 42, "ran"),
    (["missing"], 127, "executable file not found"),
    (["/bin/missing"], 127, "/bin/missing: no such file or directory"),
    (["/etc/passwd"], 126, "permission denied"),
], ids=["own", "not-in-path", "missing", "not-executable"])
def test_exit_code(docker, args, code, phrase):
    """Docker also gives 127 for a runtime that dies without writing its log."""
    result = docker.run(*args)
    result.failed(phrase)
    assert result.code == code
