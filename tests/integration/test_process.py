"""The process: program, environment, folder, user, capabilities and rlimits."""
import os

import pytest

from harness import procfs
from harness.bundle import capability_sets

CHOWN, KILL, NET_BIND_SERVICE = 1 << 0, 1 << 5, 1 << 10


def status_inside(runtime, bundle):
    return procfs.parse_status(runtime.run(bundle.command("cat", "/proc/self/status")).ok())


def test_environment_is_the_configs_alone(runtime, bundle):
    bundle.process["env"] += ["EMPTY=", "EQUALS=a=b"]
    lines = runtime.run(bundle.command("env"), env={**os.environ, "FROM_CALLER": "1"}).ok().splitlines()
    assert {"PATH=/usr/bin:/bin", "EMPTY=", "EQUALS=a=b"} <= set(lines)
    assert not [line for line in lines if line.startswith(("FROM_CALLER", "TEST_", "_"))]


def test_program_is_found_through_the_configs_path(runtime, bundle):
    bundle.add_file("/first/tool", "not executable")
    bundle.add_file("/second/tool", "#!/bin/sh\necho second", 0o755)
    bundle.set("process.env", ["PATH=/absent:/first:/second"])
    assert runtime.run(bundle.command("tool")).ok() == "second"


def test_relative_program_starts_from_the_working_folder(runtime, bundle):
    bundle.add_file("/work/tool", "#!/bin/sh\npwd", 0o755)
    assert runtime.run(bundle.set("process.cwd", "/work").command("./tool")).ok() == "/work"


def test_missing_working_folder_is_made(runtime, bundle):
    assert runtime.sh(bundle.set("process.cwd", "/new/folder"), "pwd") == "/new/folder"


def test_user_and_groups(runtime, bundle):
    bundle.set("process.user", {"uid": 2000, "gid": 2001, "additionalGids": [30, 31]})
    status = status_inside(runtime, bundle)
    assert (status["Uid"], status["Gid"]) == ("2000 2000 2000 2000", "2001 2001 2001 2001")
    assert status["Groups"] == "30 31"


def test_callers_groups_are_dropped(runtime, bundle):
    bundle.set("process.user", {"uid": 2000, "gid": 2000}).command("id", "-G")
    assert runtime.run(bundle, extra_groups=[77]).ok() == "2000"


@pytest.mark.parametrize("uid, home", [(0, "/root"), (2000, "/home/other"), (4321, "/")])
def test_home_comes_from_the_images_passwd(bare, bundle, uid, home):
    assert bare.sh(bundle.set("process.user.uid", uid), "echo $HOME") == home


def test_configs_home_stands(bare, bundle):
    bundle.process["env"].append("HOME=/elsewhere")
    assert bare.sh(bundle, "echo $HOME") == "/elsewhere"


@pytest.mark.parametrize("asked, expected", [(None, "0022"), (0o27, "0027"), (0, "0000")])
def test_umask(runtime, bundle, asked, expected):
    if asked is not None:
        bundle.set("process.user.umask", asked)
    assert runtime.run(bundle.shell("umask"), umask=0o77).ok() == expected


def test_any_user_can_reopen_its_stdio_pipes(runtime, bundle):
    bundle.set("process.user.uid", 2000).shell("cat /dev/stdin >/dev/stdout; echo problem >/dev/stderr")
    result = runtime.run(bundle, input="data")
    assert (result.code, result.out, result.err) == (0, "data", "problem\n")


def test_capabilities_of_root(bare, bundle):
    bundle.set("process.capabilities", capability_sets(["CAP_CHOWN", "CAP_KILL"]))
    both = CHOWN | KILL
    assert procfs.capabilities(status_inside(bare, bundle)) == {
        "CapInh": 0, "CapPrm": both, "CapEff": both, "CapBnd": both, "CapAmb": 0}


def test_ambient_capabilities_survive_a_user_change(bare, bundle):
    names = ["CAP_NET_BIND_SERVICE"]
    bundle.set("process.capabilities", {**capability_sets(names), "inheritable": names, "ambient": names})
    status = status_inside(bare, bundle.set("process.user.uid", 2000))
    assert set(procfs.capabilities(status).values()) == {NET_BIND_SERVICE}


def test_no_capabilities_field_means_none(bare, bundle):
    del bundle.process["capabilities"]
    assert set(procfs.capabilities(status_inside(bare, bundle)).values()) == {0}


@pytest.mark.parametrize("asked", [False, True])
def test_no_new_privileges(bare, bundle, asked):
    assert status_inside(bare, bundle.set("process.noNewPrivileges", asked))["NoNewPrivs"] == str(int(asked))


def test_rlimits_apply_to_run_and_exec(runtime, bundle):
    bundle.set("process.rlimits", [{"type": "RLIMIT_NOFILE", "soft": 100, "hard": 200},
                                   {"type": "RLIMIT_CORE", "soft": 0, "hard": 0}])
    script = "ulimit -Sn; ulimit -Hn; ulimit -Hc"
    assert runtime.sh(bundle, script).split() == ["100", "200", "0"]
    assert runtime.launch(bundle).sh(script).split() == ["100", "200", "0"]


def test_tiny_descriptor_limit_does_not_break_the_set_up(runtime, bundle):
    bundle.set("process.rlimits", [{"type": "RLIMIT_NOFILE", "soft": 8, "hard": 8}])
    assert runtime.sh(bundle, "ulimit -n") == "8"


def test_oom_score(runtime, bundle):
    container = runtime.launch(bundle.set("process.oomScoreAdj", 900))
    assert container.sh("cat /proc/1/oom_score_adj /proc/self/oom_score_adj").split() == ["900", "900"]


def test_process_leads_its_own_session(runtime, bundle):
    pid = runtime.launch(bundle).pid
    assert os.getsid(pid) == pid


def test_home_of_an_exec_is_its_own_users(bare, bundle):
    assert bare.launch(bundle).sh("echo $HOME", flags=["--user", "2000"]) == "/home/other"


@pytest.mark.parametrize("kind", ["fifo", "device", "huge"])
def test_passwd_that_is_no_small_regular_file_is_not_read(bare, bundle, kind):
    passwd = bundle.rootfs / "etc/passwd"
    if kind == "huge":
        os.truncate(passwd, 1 << 30)
    else:
        passwd.unlink()
        os.mkfifo(passwd) if kind == "fifo" else passwd.symlink_to("/dev/zero")
    assert bare.sh(bundle, "echo $HOME") == "/"


@pytest.mark.parametrize("owner", [0, 2000], ids=["only-root-may-enter", "only-the-user-may-enter"])
def test_working_folder_is_tried_as_both_identities(bare, bundle, tmp, owner):
    """As on NFS, root's privilege does not reach a folder whose group the user namespace lacks."""
    (tmp / "closed/work").mkdir(parents=True)
    os.chown(tmp / "closed", 300000 + owner, 0)
    (tmp / "closed").chmod(0o700)
    bundle.user_namespace((0, 300000, 65536)).give_to(300000).bind(tmp / "closed", "/closed")
    bundle.set("process.user.uid", 2000).set("process.cwd", "/closed/work")
    assert bare.sh(bundle, "readlink /proc/self/cwd") == "/closed/work"
