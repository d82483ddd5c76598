"""The container's /proc trusted: CVE-2019-16884, CVE-2019-19921, CVE-2023-27561, CVE-2025-52881."""
import pytest

from harness import command

TTL = "net.ipv4.ip_default_ttl"
TTL_FILE = "/proc/sys/net/ipv4/ip_default_ttl"
ONLY_PROCFS = "only procfs can be mounted there"
NOT_INSIDE = "nothing can be mounted inside /proc"


@pytest.mark.parametrize("destination", ["/proc", "/proc/sys", "/proc/sys/net", "/proc/self/attr", "/proc/1/attr",
                                         "/bin/../proc/sys"])
@pytest.mark.parametrize("kind", ["bind", "tmpfs"])
def test_mount_over_proc(runtime, bundle, shared, destination, kind):
    if kind == "bind":
        bundle.bind(shared, destination)
    else:
        bundle.mount(destination, "tmpfs")
    runtime.try_create(bundle).error(ONLY_PROCFS if destination == "/proc" else NOT_INSIDE)


@pytest.mark.parametrize("target", ["/proc", "proc/sys"])
def test_mount_over_proc_through_a_link(runtime, bundle, shared, target):
    bundle.add_link("/volume", target)
    runtime.try_create(bundle.bind(shared, "/volume")).error(NOT_INSIDE)


def test_volume_in_place_of_proc(runtime, bundle, shared):
    runtime.try_create(bundle.without_mounts("/proc").bind(shared, "/proc")).error(ONLY_PROCFS)


@pytest.mark.parametrize("name", ["proc", "sys"])
def test_link_in_place_of_the_folder(runtime, bundle, name):
    (bundle.rootfs / "elsewhere").mkdir()
    bundle.add_link(name, "/elsewhere")
    runtime.try_create(bundle).error(f"/{name} is a link in the image")


def test_sysctl_is_not_written_to_the_images_proc(runtime, bundle):
    fake = bundle.add_file(TTL_FILE, "untouched")
    container = runtime.create(bundle.without_mounts("/proc").set("linux.sysctl", {TTL: "99"}))
    assert fake.read_text() == "untouched"
    assert command.run(["nsenter", "-t", container.pid, "-n", "cat", TTL_FILE]).ok() == "99"


@pytest.mark.parametrize("field, label", [
    ("apparmorProfile", "agentrt-test-no-such-profile"),
    ("selinuxLabel", "no_such_u:no_such_r:no_such_t:s0"),
])
def test_label_that_cannot_be_set_runs_nothing(runtime, bundle, field, label):
    """A fake attr file would accept any label, and the program would run unconfined."""
    for path in ("self/attr/exec", "thread-self/attr/exec", "self/attr/apparmor/exec"):
        bundle.add_file(f"/proc/{path}")
    bundle.without_mounts("/proc").set(f"process.{field}", label)
    result = runtime.run(bundle.command("echo", "ran"))
    result.error(f"process.{field}")
    assert result.out == ""


def test_user_sysctl_does_not_reach_the_host_under_dev(agentrt, bundle):
    """That profile enters its user namespace after the sysctls are set. No kernel has this one."""
    agentrt.flags = ["--profile", "dev"]
    agentrt.try_create(bundle.set("linux.sysctl", {"user.agentrt_test": "1"})).error("would change the host")
