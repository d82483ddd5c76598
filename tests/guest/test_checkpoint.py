"""Checkpoints of the native tier. CRIU does not work on every host's kernel, but does on the guest's."""
import os
import signal
import subprocess
from pathlib import Path

import pytest

from guest.test_apparmor import shipped_profile  # noqa: F401
from harness import procfs
from harness.hosts import GREETING_PORT
from harness.network import WEB
from harness.policy import write_policy
from harness.runtime import Container
from harness.wait import wait_for
from integration.conftest import host_mount, logged, pod, teardown  # noqa: F401

# The count is in memory alone. Each line of input is one step, and a command to run in it.
COUNTER = 'n=0; while read -r line; do n=$((n+1)); eval "$line" >/tmp/said 2>&1; echo $n $(cat /tmp/said); done'
# Leaves a connection open from the FIFO /tmp/in to the FIFO /tmp/out.
CONNECT = ("cd /tmp; mkfifo in out idle; nc -l -p 9999 <>idle 1<>out 2>&1 & "
           "sh -c 'until nc 127.0.0.1 9999; do :; done' <>in >/dev/null 2>&1 & echo open >in; head -1 out")
LOCK = "probe syscall 73 9 2"  # flock(9, LOCK_EX) on x86-64
STATUS = ("Uid", "Gid", "Groups", "NoNewPrivs", "Seccomp", "Seccomp_filters", *procfs.CAPABILITY_SETS)


class Counter(Container):
    """Runs in the foreground, with pipes for stdio."""

    def __init__(self, runtime, bundle, *verb):
        super().__init__(runtime, bundle)
        self.process = runtime.spawn(*verb, "--bundle", bundle.save(), bundle.id, stderr=subprocess.STDOUT)
        said = self.process.stdout.readline()
        assert "runs without Landlock" in said, said

    def ask(self, command=""):
        print(command, file=self.process.stdin, flush=True)
        return self.process.stdout.readline().strip()


def confinement(pid):
    status = procfs.status_of(pid)
    mounts = procfs.parse_mounts(Path(f"/proc/{pid}/mountinfo").read_text())
    return {**{name: status[name] for name in STATUS},
            **{path: (mount.kind, mount.options) for path, mount in mounts.items()},
            **{name: Path(f"/proc/{pid}/{name}").read_text() for name in ("cgroup", "limits", "attr/current")},
            "shared": [kind for kind in procfs.NAMESPACE_FILES
                       if procfs.namespace_of(pid, kind) == procfs.namespace_of(os.getpid(), kind)]}


@pytest.fixture
def set_profile(agentrt, bundle, tmp):
    def write(**keys):
        agentrt.flags = ["--policy", write_policy(tmp, {"audit": {"path": str(tmp / "audit.jsonl")},
                                                        "profiles": {"default": {"checkpoint": True, **keys}}})]
    write()
    yield write
    agentrt("delete", "--force", bundle.id).ok()


def test_counter_resumes_and_is_still_confined(agentrt, bundle, tmp, shared, hosts, set_profile,
                                               pod, logged):  # noqa: F811
    bundle.shell(COUNTER).bind(shared, "/shared").namespace("cgroup").namespace("network", pod.path)
    (bundle.rootfs / "etc").chmod(0o777)
    first = Counter(agentrt, bundle, "run")
    assert [first.ask("echo kept >/tmp/mark"), first.ask()] == ["1", "2"]
    before = confinement(first.pid)
    agentrt("pause", first.id).ok()  # as containerd does
    agentrt("checkpoint", "--image-path", tmp / "one", first.id).ok()
    first.process.wait()
    assert not agentrt.leftovers()

    # So that only a gate of the restore's making can close the network.
    subprocess.check_call(["nsenter", f"--net={pod.path}", "nft", "flush", "ruleset"])
    second = Counter(agentrt, bundle, "restore", "--image-path", tmp / "one")
    assert second.ask("cat /tmp/mark") == "3 kept"
    assert confinement(second.pid) == before
    assert [before[name] for name in ("Uid", "CapBnd", "NoNewPrivs", "Seccomp", "shared")] == [
        "1000 1000 1000 1000", "0" * 16, "1", "2", []]
    assert "Read-only file system" in second.ask("touch /etc/new")
    assert "Operation not permitted" in second.ask("unshare -U true")
    assert "Connection refused" in second.ask(f"nc {WEB} {GREETING_PORT} </dev/null")
    assert hosts.connections == []
    logged("net.denied", host=WEB)
    assert second.sh("touch /shared/new; cat /tmp/mark /proc/self/cgroup") == "kept\n0::/"
    assert (shared / "new").exists()

    # A checkpoint that fails, and one that is to leave it running, both do.
    assert second.ask(f"exec 9>/tmp/lock; {LOCK}; {CONNECT}") == "7 ok open"
    again = ["--image-path", tmp / "two", "--work-path", tmp / "logs", "--file-locks"]
    agentrt("checkpoint", *again, second.id).error("--tcp-established", "logs/dump.log")
    assert os.listdir(tmp / "two") == []
    agentrt("checkpoint", *again, "--tcp-established", "--leave-running", second.id).ok()
    assert second.ask() == "8"
    second.process.stdin.close()
    assert second.process.wait() == 0

    # The network namespace can be a new one.
    third = Counter(agentrt, bundle.namespace("network"), "restore", *again, "--tcp-established")
    assert third.ask("echo still >in; head -1 out; grep -c FLOCK /proc/1/fdinfo/9") == "8 still 1"
    third.kill("KILL").ok()
    assert third.process.wait() == 128 + signal.SIGKILL


def test_detached_under_apparmor(agentrt, bundle, tmp, shared, set_profile,
                                 shipped_profile, host_mount, logged):  # noqa: F811
    def detach(*verb):
        argv = agentrt.argv(*verb, "--detach", "--bundle", bundle.save(), bundle.id)
        subprocess.check_call(argv, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def counts():
        return [int(word) for word in (shared / "counts").read_text().split()]

    set_profile(init=True)
    # Another user's folder, which the workload can write to only while it is idmapped. This tmpfs cannot be.
    subprocess.check_call(["mkfs.ext4", "-q", "-E", "root_owner=1234:1234", tmp / "disk", "2M"])
    host_mount("-o", "loop", tmp / "disk", shared)
    (shared / "counts").touch()
    os.chown(shared / "counts", 1234, 1234)
    bundle.bind(shared, "/shared").shell("while :; do echo $((n += 1)) >>/shared/counts; sleep 0.5; done")
    container = Container(agentrt, bundle)
    detach("run")
    wait_for(counts, "the first count")
    before = confinement(container.pid)
    agentrt("checkpoint", "--image-path", tmp / "one", container.id).ok()
    reached = len(counts())

    detach("restore", "--image-path", tmp / "one", "--pid-file", tmp / "pid")
    wait_for(lambda: len(counts()) > reached, "the next count")
    assert counts()[:reached + 1] == list(range(1, reached + 2))
    assert confinement(int((tmp / "pid").read_text())) == before
    assert before["attr/current"] == "agentrt (enforce)\n" and "idmapped" in before["/shared"][1]

    # Limits are those of today's policy.
    agentrt("checkpoint", "--image-path", tmp / "two", container.id).ok()
    set_profile(init=True, limits={"timeout": "1s"})
    restore = ["restore", "--image-path", tmp / "two", "--bundle", bundle.path, bundle.id]
    assert agentrt(*restore).code in (128 + signal.SIGTERM, 128 + signal.SIGKILL)
    logged("deadline")

    # A damaged image gives one error, and leaves nothing behind.
    (tmp / "two/pstree.img").write_text("damaged")
    agentrt(*restore).error("CRIU failed")
    assert not agentrt.leftovers()


@pytest.mark.parametrize("change, phrase", [
    ("mv d c", "/shared/c/secret"), ("mv a c; mv b a; mv c b", "/shared/a/held"), ("touch late", "/shared/late")],
    ids=["renamed", "swapped", "new"])
def test_mounts_are_where_the_config_has_them(agentrt, bundle, tmp, shared, set_profile, change, phrase):
    """A mount moves with the folder above it, and a path that does not exist gets no mask."""
    for folder in (tmp / "read-only", tmp / "writable", shared / "a/held", shared / "b/held"):
        folder.mkdir(parents=True)
    (shared / "d").mkdir()
    (shared / "d/secret").touch()
    bundle.shell(COUNTER).bind(shared, "/shared").set("linux.maskedPaths", ["/shared/late", "/shared/d/secret"])
    bundle.bind(tmp / "read-only", "/shared/a/held", "ro").bind(tmp / "writable", "/shared/b/held")
    first = Counter(agentrt, bundle, "run")
    assert first.ask(f"cd /shared; {change}") == "1"
    agentrt("checkpoint", "--image-path", tmp / "one", first.id).ok()
    first.process.wait()
    agentrt("restore", "--image-path", tmp / "one", "--bundle", bundle.path, bundle.id).error(phrase, "the config")
    assert not agentrt.leftovers()
