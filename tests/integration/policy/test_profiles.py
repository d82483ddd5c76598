"""What strict, dev, browser and compat give and keep back, seen from inside."""
import ctypes
import os
import subprocess
from pathlib import Path

import pytest

from harness import procfs
from harness.bundle import capture
from harness.policy import use_profile
from harness.seccomp import probe

CLONE_NEWUSER = 0x10000000
LANDLOCK = ctypes.CDLL(None).syscall(444, 0, 0, 1)


@pytest.fixture
def dev(agentrt):
    agentrt.flags = ["--profile", "dev"]
    return agentrt


def host_uid(pid):
    return Path(f"/proc/{pid}").stat().st_uid


def test_strict_runs_nothing_from_scratch(inside, agentrt):
    agentrt.flags = ["--profile", "strict"]
    script = 'for d in /tmp /run $HOME /dev/shm; do cp /bin/busybox $d/true; $d/true 2>&-; echo $?; done'
    assert inside(script).split() == ["126"] * 4


def test_compat_keeps_the_floor_alone(inside, agentrt):
    agentrt.flags = ["--profile", "compat"]
    assert inside("id -u; touch /file; chown 5 /file; " + probe("keyctl", 9999)).split() == ["0", "EPERM"]


@pytest.mark.parametrize("profile, expected", [
    ("default", "EPERM EPERM EPERM"), ("dev", "ESRCH ok EPERM"), ("browser", "EPERM EPERM ok")])
def test_groups_are_lifted_beneath_dockers_filter(inside, agentrt, bundle, profile, expected):
    agentrt.flags = ["--profile", profile]
    bundle.set("linux.seccomp", capture("docker-default")["linux"]["seccomp"])
    calls = [probe("ptrace", 3, 99999), probe("personality", 0x40000), probe("unshare", CLONE_NEWUSER), probe("mount")]
    assert inside(";".join(calls)).split() == expected.split() + ["EPERM"]


def test_browser_has_room_in_shared_memory(agentrt, bundle):
    agentrt.flags = ["--profile", "browser"]
    assert agentrt.sh(bundle, "df -k /dev/shm | awk 'END { print $2 }'") == str(512 << 10)


def test_dev_is_root_with_six_capabilities(inside, dev):
    status = procfs.parse_status(inside("cat /proc/self/status"))
    assert status["Uid"].split()[0] == "0"
    assert {int(status[name], 16) for name in ("CapEff", "CapPrm", "CapBnd")} == {0b11101011}
    assert int(status["CapInh"], 16) == int(status["CapAmb"], 16) == 0


def test_dev_honours_dropped_capabilities(dev, bundle):
    bundle.set("process.capabilities", {})
    assert int(procfs.parse_status(dev.sh(bundle, "cat /proc/self/status"))["CapBnd"], 16) == 0


def test_dev_containers_have_ids_of_their_own(dev, make_bundle):
    first, second = (dev.launch(make_bundle()) for _ in range(2))
    first.exec_detached("sleep", "1000")
    owners = [{host_uid(pid) for pid in container.pids()} for container in (first, second)]
    assert all(len(ids) == 1 and min(ids) >= 0x70000000 for ids in owners)
    assert abs(min(owners[0]) - min(owners[1])) >= 65536
    register = Path("/run/agentrt/.id-ranges")
    assert len(list(register.iterdir())) == 2
    for container in (first, second):
        container.delete("--force").ok()
    assert not list(register.iterdir())


@pytest.mark.parametrize("on_overlay", [False, True])
def test_dev_root_is_writable_and_thrown_away(dev, bundle, tmp, host_mount, on_overlay):
    bundle.add_file("/opt/tool/private", "old", 0o600)
    if subprocess.check_output(["stat", "--file-system", "--format=%T", tmp], text=True) == "tmpfs\n":
        # Before Linux 6.3 a tmpfs cannot be idmapped.
        subprocess.check_call(["mkfs.ext4", "-q", "-d", bundle.path, tmp / "disk", "32M"])
        host_mount("-o", "loop", tmp / "disk", bundle.path)
    image, tmp = bundle.rootfs, bundle.path
    if on_overlay:
        for name in ("upper", "work", "merged"):
            (tmp / name).mkdir()
        layers = f"lowerdir={image},upperdir={tmp}/upper,workdir={tmp}/work"
        host_mount("-t", "overlay", "-o", layers, "overlay", tmp / "merged")
        bundle.set("root.path", str(tmp / "merged"))
    before = sorted(image.rglob("*"))
    container = dev.launch(bundle)
    container.sh("echo new >>/opt/tool/private; chown 33:33 /opt/tool/private; mv /opt/tool /opt/moved; rm /bin/ls")
    assert container.sh("stat -c %u:%g /opt/moved/private /bin; cat /opt/moved/private") == "33:33\n0:0\noldnew"
    assert sorted(image.rglob("*")) == before
    assert (image / "opt/tool/private").read_text() == "old"


def test_dev_root_is_bounded(agentrt, bundle, tmp):
    use_profile(agentrt, tmp, extends="dev", scratch={"rootSize": "4MiB"})
    assert "No space left" in agentrt.run(bundle.shell("head -c 8000000 /dev/zero >/big || cp /bin/busybox /")).err


def test_dev_has_no_power_over_its_other_namespaces(dev, bundle):
    container = dev.launch(bundle)
    with open(f"/proc/{container.pid}/ns/net") as namespace:
        owner = ctypes.CDLL(None).ioctl(namespace.fileno(), 0xb701)  # NS_GET_USERNS
    assert os.fstat(owner).st_ino == os.stat("/proc/self/ns/user").st_ino
    os.close(owner)


def test_dev_refuses_a_namespace_with_real_users(dev, config_only):
    mapping = [{"containerID": 0, "hostID": 1000, "size": 1}]
    config_only.namespace("user").set("linux.uidMappings", mapping).set("linux.gidMappings", mapping)
    assert dev.refusals(config_only) == {"profile"}


def test_init_reaps_orphans(dev, bundle):
    container = dev.launch(bundle)
    orphan = container.sh("true & echo $!; exec true")
    assert container.sh(f"for i in $(seq 100); do [ -e /proc/{orphan} ] || exec echo gone; sleep 0.1; done") == "gone"


def test_init_passes_signals_and_the_exit_code(dev, bundle):
    script = "trap 'exit 7' TERM; echo ready; while :; do sleep 0.05; done"
    process = dev.spawn("run", "--bundle", bundle.shell(script).save(), bundle.id)
    assert process.stdout.readline() == "ready\n"
    process.terminate()
    assert process.wait() == 7


def test_init_does_not_hide_a_missing_program(dev, bundle):
    dev.try_create(bundle.command("absent")).error("executable file not found in $PATH")


@pytest.mark.parametrize("files", [3, 400], ids=["copied", "overlaid"])
def test_home_shows_what_the_image_put_there(agentrt, bundle, files):
    for number in range(files):
        bundle.add_file(f"/opt/home/.config/{number}", str(number))
    bundle.process["env"].append("HOME=/opt/home")
    assert agentrt.sh(bundle, "cd; echo new >file; cat file .config/2; echo; ls .config | wc -l").split() == \
        ["new", "2", str(files)]
    assert not (bundle.rootfs / "opt/home/file").exists()


def test_user_has_a_name_and_the_image_keeps_its_own(inside, bundle):
    passwd = bundle.add_file("/etc/passwd", "root:x:0:0::/root:/bin/sh\nagent:x:7:7::/:/bin/sh")
    assert inside("whoami; id -gn; id -u agent; echo $HOME").split()[::2] == ["agent1000", "7"]
    assert "1000" not in passwd.read_text()


def test_allowed_device_goes_by_number(agentrt, config_only, tmp):
    os.mknod(tmp / "accelerator0", 0o020600, os.makedev(240, 0))
    use_profile(agentrt, tmp, devices={"allow": [f"{tmp}/accelerator*"]})
    config_only.set("linux.devices", [{"path": "/dev/gpu", "type": "c", "major": 240, "minor": 0}])
    assert agentrt.refusals(config_only) == set()
    config_only.set("linux.devices", [{"path": f"{tmp}/accelerator0", "type": "c", "major": 240, "minor": 1}])
    assert agentrt.refusals(config_only) == {"device"}


@pytest.mark.skipif(LANDLOCK < 2, reason="needs Landlock")
@pytest.mark.parametrize("through", ["init", "exec"])
def test_landlock_holds_when_the_mount_flags_do_not(agentrt, bundle, through):
    os.chown(bundle.add_file("/opt/file"), 1000, 1000)
    script = "until grep -q ' / / rw\\|rootfs / rw' /proc/self/mountinfo; do sleep 0.05; done; probe open /opt/file w"
    container = agentrt.launch(bundle, script + "; exec sleep 1000")
    subprocess.check_call(["nsenter", "--mount", "--target", str(container.pid),
                           "/bin/mount", "-o", "remount,bind,rw", "x", "/"])
    if through == "init":
        container.wait_for_output("\n")
    assert (container.output.strip() if through == "init" else container.sh(script)) == "EACCES"


@pytest.mark.parametrize("given, expected", [("64m", 512), ("100m", 100)])
def test_browser_enlarges_the_usual_shm_that_an_engine_binds(agentrt, bundle, host_mount, given, expected):
    shm = Path(f"/var/lib/containers/storage/overlay-containers/{bundle.id}/userdata/shm")
    shm.mkdir(parents=True)
    host_mount("-t", "tmpfs", "-o", f"size={given}", "shm", shm)
    agentrt.flags = ["--profile", "browser"]
    bundle.without_mounts("/dev/shm").bind(shm, "/dev/shm")
    assert agentrt.sh(bundle, "touch /dev/shm/shared; df -m /dev/shm").split()[-5] == str(expected)
    assert (shm / "shared").exists()
