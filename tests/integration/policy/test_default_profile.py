"""What the default profile makes of a plain engine config, in run and in exec."""
import json

import pytest

from harness import cgroups, procfs
from harness.bundle import base_process


def test_root_becomes_1000(inside, bundle):
    bundle.set("process.user.additionalGids", [0])
    status = procfs.parse_status(inside("cat /proc/self/status"))
    assert status["Uid"] == status["Gid"] == "1000 1000 1000 1000"
    assert "0" not in status["Groups"].split()


def test_another_user_stands(inside, bundle):
    bundle.set("process.user", {"uid": 2000, "gid": 2001})
    assert inside("id -u; id -g").split() == ["2000", "2001"]


def test_no_capabilities(inside):
    assert set(procfs.capabilities(procfs.parse_status(inside("cat /proc/self/status"))).values()) == {0}


def test_root_file_system_is_read_only(inside, bundle):
    bundle.add_file("/for-anyone", mode=0o666)
    assert inside("probe open /for-anyone w") == "EROFS"


@pytest.mark.parametrize("folder", ["/tmp", "/run", "$HOME"])
def test_scratch_is_writable_and_bounded(inside, folder):
    script = f"cd {folder} && cp /bin/busybox ./true && ./true && pwd -P && cat /proc/self/mountinfo"
    path, mountinfo = inside(script).split("\n", 1)
    mounts = procfs.parse_mounts(mountinfo)
    mount = mounts[max((point for point in mounts if f"{path}/".startswith(point + "/")), key=len)]
    assert mount.kind == "tmpfs" and mount.options >= {"rw", "nosuid", "nodev"}
    [size] = [option for option in mount.super_options if option.startswith("size=")]
    assert int(size.removeprefix("size=").removesuffix("k")) <= 1 << 20


@pytest.mark.parametrize("uid, env", [(0, ["HOME=/root"]), (2000, []), (4321, [])])
def test_home_is_writable_for_any_user(inside, bundle, uid, env):
    bundle.set("process.user.uid", uid).process["env"] += env
    assert inside("cd && echo data >file && cat file") == "data"


def test_configs_own_scratch_mount_stands(inside, bundle, shared):
    bundle.bind(shared, "/tmp")
    inside("echo data >/tmp/file")
    assert (shared / "file").read_text() == "data\n"


def test_bind_below_a_scratch_folder_stays_visible(inside, bundle, tmp):
    (tmp / "file").write_text("data")
    bundle.add_link("/var/run", "/run")
    bundle.bind(tmp / "file", "/tmp/a/file").bind(tmp / "file", "/var/run/b/file")
    assert inside("cat /tmp/a/file /run/b/file") == "datadata"


def test_default_limits(agentrt, bundle):
    agentrt.create(bundle)
    assert cgroups.memory_limit(bundle.cgroup) == 1 << 30
    assert cgroups.cpu_limit(bundle.cgroup) == 1
    assert cgroups.read(bundle.cgroup, "pids.max") == "256"
    swap, none = ("memory.swap.max", 0) if cgroups.UNIFIED else ("memory.memsw.limit_in_bytes", 1 << 30)
    if cgroups.control_file(bundle.cgroup, swap).exists():
        assert int(cgroups.read(bundle.cgroup, swap)) == none


def test_users_limits_stand(agentrt, bundle):
    bundle.linux["resources"].update(memory={"limit": 2 << 30}, cpu={"quota": 150000, "period": 100000},
                                     pids={"limit": 2048})
    agentrt.create(bundle)
    assert cgroups.memory_limit(bundle.cgroup) == 2 << 30
    assert cgroups.cpu_limit(bundle.cgroup) == 1.5
    assert cgroups.read(bundle.cgroup, "pids.max") == "2048"


def test_default_cpu_limit_follows_the_configs_period(agentrt, bundle):
    agentrt.create(bundle.set("linux.resources.cpu.period", 20000))
    assert cgroups.cpu_limit(bundle.cgroup) == 1


def test_fork_bomb_stops_at_the_limit(agentrt, bundle):
    assert agentrt.run(bundle.command("probe", "fork", 300)).ok() == "EAGAIN"


def test_exec_cannot_ask_its_way_back_to_root(agentrt, bundle):
    container = agentrt.launch(bundle.set("process.user.uid", 2000))
    show = ("cat", "/proc/self/status")
    for result in (container.exec(*show, flags=["--user", "0:0", "--cap", "CAP_CHOWN"]),
                   container.exec_process(base_process(*show))):
        status = procfs.parse_status(result.ok())
        assert "0" not in status["Uid"].split() + status["Gid"].split()
        assert set(procfs.capabilities(status).values()) == {0}


def test_environment_selects_no_profile(inside, bundle):
    bundle.process["env"] += ["AGENTRT_PROFILE=compat", "io.agentrt.profile=compat"]
    assert inside("id -u") == "1000"


def test_bundles_config_is_not_written_to(agentrt, bundle):
    agentrt.run(bundle).ok()
    assert (bundle.path / "config.json").read_text() == json.dumps(bundle.config)
