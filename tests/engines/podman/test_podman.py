"""Each test runs as root and as an ordinary user."""
import pytest

from harness import cgroups, command, manual
from harness.engine import IMAGE, POLITE, assert_hardened
from harness.terminal import listen
from harness.wait import wait_for


def test_container_is_hardened(podman):
    script = "touch $HOME/a /tmp/b && ! touch /c 2>/dev/null && cat /proc/self/status"
    assert_hardened(podman.run("sh", "-c", script).ok())


def test_stdio_and_exit_codes(podman):
    result = podman.run("sh", "-c", "cat >/dev/stdout; exit 42", flags=["-i"], input="data")
    assert (result.code, result.out) == (42, "data")
    assert podman.run("tty", flags=["-t"]).ok() == "/dev/pts/0"
    assert (podman.run("missing").code, podman.run("/etc/passwd").code) == (127, 126)


def test_exec_is_hardened(podman):
    container = podman.launch()
    assert_hardened(podman("exec", "--user=root", container, "cat", "/proc/self/status").ok())
    assert podman("exec", "-t", container, "tty").ok() == "/dev/pts/0"
    assert podman("exec", container, "sh", "-c", "touch $HOME/file && exit 7").code == 7
    assert podman("exec", container, "missing").code == 127


def test_stop_and_start_again(podman):
    container = podman.launch(POLITE)
    wait_for(lambda: "ready" in podman("logs", container).out, "the container's trap")
    podman("stop", container).ok()
    assert podman.inspect(container)["State"]["ExitCode"] == 5
    podman("start", container).ok()
    assert podman("exec", container, "id", "-u").ok() == "1000"


def test_pause_and_update(podman, cgroup_flags):
    container = podman.launch("exec sleep 1000", *cgroup_flags)
    podman("pause", container).ok()
    assert podman.inspect(container)["State"]["Status"] == "paused"
    podman("unpause", container).ok()
    podman("update", "--memory=64m", "--cpus=0.5", container).ok()
    [cgroup] = cgroups.membership(podman.inspect(container)["State"]["Pid"])
    assert (cgroups.memory_limit(cgroup), cgroups.cpu_limit(cgroup)) == (64 << 20, 0.5)
    assert cgroups.read(cgroup, "pids.max") == "256"


def test_volumes(podman):
    script = "echo data >/data/file && touch /fast/file && cat /data/file"
    assert podman.run("sh", "-c", script, flags=["--user=1000", "-v", "named:/data:U", "--tmpfs=/fast"]).ok() == "data"


def test_dev_profile(podman):
    script = "touch /etc/file && chown 5:5 /etc/file && id -u"
    if podman.is_rootless:
        # The root of a user's containers is that user.
        assert "--userns=auto" in podman.run("true", runtime="agentrt-dev").err
    flags = ["--userns=auto"] if podman.is_rootless else []
    assert podman.run("sh", "-c", script, flags=flags, runtime="agentrt-dev").ok() == "0"


def test_pod_shares_its_network(podman):
    podman("--runtime=agentrt", "pod", "create", "--name=pod", "--infra-command=/bin/sleep 1000").ok()
    server = podman.launch("echo served >/tmp/index.html; exec httpd -f -p 8080 -h /tmp", "--pod=pod")
    assert podman("exec", server, "id", "-u").ok() == "1000"
    script = "until wget -qO- http://127.0.0.1:8080/; do sleep 0.1; done"
    assert podman.run("sh", "-c", script, flags=["--pod=pod"]).ok() == "served"


def test_annotation_cannot_loosen(podman):
    result = podman.run("true", flags=["--annotation=io.agentrt.profile=compat"])
    assert "refused by policy [profile]" in result.err


@pytest.mark.parametrize("flag, rule", [
    ("--privileged", "privileged"), ("--network=host", "host-namespace"), ("--pid=host", "host-namespace"),
])
def test_refusal(podman, flag, rule):
    result = podman("run", "--rm", "--runtime=agentrt", flag, IMAGE, "echo", "ran")
    assert result.out == "" and f"refused by policy [{rule}]" in result.err


def test_mock_control_socket(podman, tmp):
    with listen(tmp / "podman.sock", by_full_path=True):
        assert "refused by policy [control-socket]" in podman.run("true", flags=["-v", f"{tmp}/podman.sock:/s"]).err


def test_manual(podman, program):
    manual.follow("guides/podman.md", **podman.options)
    command.run([program, "install", "podman"], **podman.options).ok()


def test_new_volume_and_image_mount(podman):
    flags = ["--volume=/data", f"--mount=type=image,source={IMAGE},destination=/image"]
    assert podman.run("sh", "-c", "touch /data/file && ls /image/bin/sh", flags=flags).ok() == "/image/bin/sh"
