"""exec, stop, restart, kill, top, stats, update, pause and rm on a running container."""
import json

from harness import cgroups, procfs
from harness.wait import wait_for

POLITE = "trap 'exit 5' TERM; echo ready; sleep 1000 & wait"


def wait_until_ready(docker, container, times=1):
    wait_for(lambda: docker("logs", container).out.count("ready") == times, "the container's trap")


def test_exec_is_hardened(docker):
    container = docker.launch()
    for flags in ([], ["--user", "root"]):
        status = procfs.parse_status(docker("exec", *flags, container, "cat", "/proc/self/status").ok())
        assert (status["Uid"], status["NoNewPrivs"], status["Seccomp"]) == ("1000 1000 1000 1000", "1", "2")
        assert set(procfs.capabilities(status).values()) == {0}


def test_exec_stdio_and_exit_codes(docker):
    container = docker.launch()
    assert docker("exec", container, "id", "-u").ok() == "1000"
    assert docker("exec", "-i", container, "cat", input="data").ok() == "data"
    assert docker("exec", "-t", container, "tty").ok() == "/dev/pts/0"
    assert docker("exec", container, "sh", "-c", "touch $HOME/file && exit 7").code == 7
    missing = docker("exec", container, "missing")
    assert missing.code in (126, 127) and "executable file not found" in missing.out + missing.err


def test_stop(docker):
    container = docker.launch(POLITE)
    wait_until_ready(docker, container)
    docker("stop", container).ok()
    assert docker.inspect(container)["State"]["ExitCode"] == 5


def test_stop_falls_back_on_kill(docker):
    container = docker.launch()
    docker("stop", "-t", "0", container).ok()
    assert docker.inspect(container)["State"]["ExitCode"] == 137


def test_restart(docker):
    container = docker.launch(POLITE)
    wait_until_ready(docker, container)
    before = docker.inspect(container)["State"]["Pid"]
    docker("restart", container).ok()
    wait_until_ready(docker, container, times=2)
    assert docker.inspect(container)["State"]["Pid"] not in (0, before)
    assert docker("exec", container, "id", "-u").ok() == "1000"


def test_top(docker):
    container = docker.launch()
    assert str(docker.inspect(container)["State"]["Pid"]) in docker("top", container).ok().split()


def test_stats_update_and_pause_need_no_limit_at_the_start(docker):
    container = docker.launch("sleep 1000 & exec sleep 1000")
    # The engine looks for statistics in the cgroups that init is in.
    cgroup, = cgroups.membership(docker.inspect(container)["State"]["Pid"])
    assert container in cgroup

    docker("update", "--cpuset-cpus=0", "--memory=64m", "--memory-swap=64m", container).ok()
    assert procfs.parse_status(docker("exec", container, "cat", "/proc/1/status").ok())["Cpus_allowed_list"] == "0"

    docker("pause", container).ok()
    stats = json.loads(docker("stats", "--no-stream", "--format={{json .}}", container).ok())
    assert stats["MemUsage"].endswith("/ 64MiB") and int(stats["PIDs"]) in (2, 3)
    docker("unpause", container).ok()
    assert docker("exec", container, "echo", "awake").ok() == "awake"


def test_forced_removal(docker):
    container = docker.launch()
    pid = docker.inspect(container)["State"]["Pid"]
    docker("rm", "-f", container).ok()
    assert not procfs.is_alive(pid)
    assert docker("ps", "--all", "--quiet").ok() == ""
