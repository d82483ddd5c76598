"""
With the host's own ids, the container's root is uid 0 on the host, and owns what root owns. These tests only open
the host's kernel files, or ask for the mode that they have already, so a failure changes nothing.
"""
import os
import socket
import stat
import subprocess

import pytest

from harness import procfs
from harness.hosts import CLOSED, TRY_HOSTS
from harness.policy import use_profile
from harness.seccomp import call


@pytest.fixture
def bundle(bundle, unmappable):
    return bundle.bind(unmappable, "/ram")


def test_its_capabilities_have_no_power_on_the_host(workbench, bundle):
    container = workbench.launch(bundle)
    assert procfs.status_of(container.pid)["Uid"].split() == ["0"] * 4
    assert os.readlink(f"/proc/{container.pid}/ns/user") != os.readlink("/proc/self/ns/user")
    # It holds CAP_NET_RAW, with which a socket could be marked to pass the gate.
    assert container.sh(call("socket", socket.AF_INET.value, socket.SOCK_RAW.value, 1)) == "EPERM"
    assert container.sh(call("setuid", 0x7fff0100)) == "EINVAL", "the supervisor's uid"


def test_kernel_settings_cannot_be_opened_for_writing(workbench, bundle):
    paths = ["/proc/sys/kernel/core_pattern", "/proc/sys/vm/swappiness", "/sys/kernel/mm/transparent_hugepage/enabled",
             "$(find /sys/fs/cgroup -name cgroup.procs | head -n1)"]
    assert workbench.sh(bundle, "; ".join(f"probe open {path} w" for path in paths)).split() == ["EROFS"] * len(paths)


def test_nothing_of_the_hosts_in_proc_or_sys_is_on_a_writable_mount(workbench, bundle):
    """Root may change the mode of an entry of /proc, and every procfs of the host would show that."""
    container = workbench.launch(bundle)
    entries = container.sh("find /proc -mindepth 1 -maxdepth 1 ! -type l ! -name '[0-9]*'").split()
    mounts = dict(line.split()[4:6] for line in container.sh("cat /proc/self/mountinfo").splitlines())
    assert "/proc/meminfo" in entries and "/sys" in mounts
    assert [path for path in entries if not mounts.get(path, "").startswith("ro")] == []
    assert [path for path in mounts if path.startswith("/sys") and not mounts[path].startswith("ro")] == []


def test_what_only_root_may_read_in_proc_is_masked(workbench, bundle):
    private = [entry.path for entry in os.scandir("/proc")
               if entry.is_file(follow_symlinks=False) and not entry.stat().st_mode & stat.S_IROTH]
    assert private and set(workbench.sh(bundle, f"stat -c %t:%T {' '.join(private)}").split()) == {"1:3"}


def test_the_hosts_device_nodes_keep_their_modes(workbench, bundle, tmp):
    node = tmp / "null"
    os.mknod(node, stat.S_IFCHR | 0o644, os.makedev(1, 3))
    bundle.bind(node, "/bound").shell(f"echo works >/bound; chmod 600 /bound; {call('fchmod', 0, '0600')}")
    with open(node) as stdin:
        done = subprocess.run(workbench.argv("run", "--bundle", bundle.save(), bundle.id), stdin=stdin, text=True,
                              capture_output=True)
    assert (done.stdout, done.stderr) == ("ok\n", "chmod: /bound: Read-only file system\n")
    assert stat.S_IMODE(node.stat().st_mode) == 0o644


def test_a_file_given_as_stdout_cannot_be_made_setuid(workbench, bundle):
    container = workbench.launch(bundle, call("fchmod", 1, "04755"))
    container.wait_until_stopped()
    assert container.output == "EPERM\n" and not container.output_file.stat().st_mode & stat.S_ISUID


def test_our_own_files_are_read_only(workbench, bundle):
    script = [call("fchmodat", 0, "/dev/agentrt-init", "0755"), "probe open /dev/agentrt/denials.jsonl w"]
    assert workbench.sh(bundle, "; ".join(script)).split() == ["EROFS"] * 2


def test_roots_keyrings_are_out_of_reach(workbench, bundle):
    script = [call("keyctl", 0, -4 & 0xffffffff, 0), call("request_key", 0, 0, 0, 0), "wc -c </proc/keys"]
    assert workbench.sh(bundle, "; ".join(script)).split() == ["EPERM", "EPERM", "0"]


def test_the_pids_limit_holds_though_root_has_no_process_limit(workbench, bundle, tmp):
    use_profile(workbench, tmp, extends="workbench", limits={"pids": 20})
    assert workbench.run(bundle.command("probe", "fork", "30")).ok() == "EAGAIN"


def test_a_socket_in_a_bind_needs_the_operators_word(workbench, bundle, unmappable, tmp):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(unmappable / "service"))
        server.listen()
        workbench.run(bundle).refused("control-socket")
        use_profile(workbench, tmp, extends="workbench", mounts={"allowSockets": [str(unmappable / "service")]})
        assert "see this container's root as the host's" in workbench.run(bundle).err


@pytest.fixture
def join_docker_network(workbench, tmp, hosts, pod):
    """Docker's resolver asks from inside the namespace as uid 0. Its resolv.conf's place tells that it is Docker."""
    resolv_conf = tmp / "containers/id/resolv.conf"
    resolv_conf.parent.mkdir(parents=True)
    resolv_conf.write_text(hosts.resolv_conf.read_text())
    use_profile(workbench, tmp, extends="workbench", network={"allow": ["six.example.com"]})
    return lambda bundle: bundle.bind(resolv_conf, "/etc/resolv.conf").namespace("network", pod.path)


def test_the_gate_makes_no_exception_for_root(workbench, bundle, hosts, join_docker_network):
    assert workbench.sh(join_docker_network(bundle), TRY_HOSTS) == CLOSED
    assert hosts.lookups == hosts.connections == []


def test_it_cannot_join_a_gate_that_makes_one(workbench, make_bundle, bundle, mappable, join_docker_network):
    assert workbench.launch(join_docker_network(make_bundle())).sh(TRY_HOSTS) == CLOSED
    assert "with the engine's resolver" in workbench.run(join_docker_network(bundle)).refused("profile")
