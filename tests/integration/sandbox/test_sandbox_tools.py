"""--ro, --rw, --env and --secret: the caller's own programs, variables and keys."""
import os
import socket
import subprocess

import pytest

from harness import procfs
from harness.policy import use_profile
from harness.service import HOST, SECRET, Service

FETCH = f'curl -sS -H "Authorization: Bearer $KEY" https://{HOST}/'


def program(path, script="echo ran"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


def environment(**variables):
    return {"env": {**os.environ, **variables}}


def test_ro_shows_one_path_and_rw_another(sandbox, home, workspace):
    program(home / "bin/tool")
    (home / "notes").write_text("private")
    result = sandbox.sh(f"{home}/bin/tool; ls {home}; touch {home}/bin/new /data/new",
                        "--ro", home / "bin", "--rw", f"{workspace}:/data")
    assert result.out.split() == ["ran", "bin"] and "Read-only file system" in result.err
    assert (workspace / "new").exists() and not (home / "bin/new").exists()


def test_a_read_only_path_within_the_workspace_cannot_be_moved_aside(sandbox, workspace):
    sandbox.sh("mkdir -p a/b; echo kept >a/b/file", "--here", cwd=workspace).ok()
    result = sandbox.sh("touch a/other; echo x >a/b/file; mv a z", "--ro", "a/b", "--here", cwd=workspace)
    assert "Read-only" in result.err and "busy" in result.err
    assert (workspace / "a/other").exists() and (workspace / "a/b/file").read_text() == "kept\n"


@pytest.mark.parametrize("way", ["workspace", "rw", "symlink"])
def test_a_read_only_path_is_so_at_every_place(sandbox, home, workspace, way):
    sandbox.sh("mkdir a; echo kept >a/file", "--workspace", workspace).ok()
    (home / "short").symlink_to(workspace)
    place, flags = {"workspace": ("/workspace", ["--workspace", ".", "--ro", "a"]),
                    "rw": ("/data", ["--rw", ".:/data", "--ro", "a"]),
                    "symlink": (workspace, ["--here", "--ro", home / "short/a"])}[way]
    result = sandbox.sh(f"cd {place}; touch other; echo x >a/file", *flags, cwd=workspace)
    assert "Read-only" in result.err and (workspace / "other").exists()
    assert (workspace / "a/file").read_text() == "kept\n"


@pytest.mark.parametrize("flags", [["--workspace", "."], ["--rw", ".:/data"]])
def test_a_path_is_not_both_read_only_and_writable(root_sandbox, workspace, flags):
    root_sandbox.sh("true", *flags, "--ro", ".", cwd=workspace).error("--ro", "is also writable")


@pytest.mark.parametrize("sandbox", ["user"], indirect=True)
def test_a_path_of_another_owner_gets_no_advice_for_podman(sandbox, tmp):
    (tmp / "roots").mkdir()
    result = sandbox.sh("true", "--rw", tmp / "roots")
    assert "belongs to root" in result.err and "Podman" not in result.err


@pytest.mark.parametrize("shown", ["out", "out/review/upper"])
def test_a_review_is_out_of_the_commands_reach(root_sandbox, home, workspace, shown):
    """Its record says where `apply` writes, and what is protected there."""
    (home / "out").mkdir()
    flags = ["--workspace", workspace, "--review", home / "out/review"]
    if shown != "out":
        root_sandbox.sh("true", *flags).ok()
    root_sandbox.sh("true", *flags, "--rw", home / shown).error("--review", "could change the review itself")


def test_a_reviews_name_may_start_with_a_dash(root_sandbox, home, workspace):
    root_sandbox.sh("true", "--workspace", workspace, "--review", "-kept", cwd=home).ok()
    assert (home / "-kept/review.json").exists()


def test_a_workspace_within_a_read_only_path_is_writable(root_sandbox, home, workspace):
    root_sandbox.sh("touch new", "--here", "--ro", home, cwd=workspace).ok()
    assert (workspace / "new").exists()


def test_the_floor_judges_paths(root_sandbox, home):
    (home / "keys").mkdir()
    (home / ".ssh").symlink_to("keys")
    assert "mounts[" not in root_sandbox.sh("true", "--ro", home / ".ssh").refused("host-path")


def test_errors_name_the_flag_and_not_a_config(root_sandbox, home):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(home / "docker.sock"))
        for flag in "--ro", "--rw", "--workspace":
            assert f"]: {flag} binds {home}" in root_sandbox.sh("true", flag, home).refused("control-socket")
    (home / "file").touch()
    root_sandbox.sh("true", "--ro", f"{home}/file:/usr/absent").error("--ro at /usr/absent")
    root_sandbox.sh("true", "--profile", "strict", "--cpus", "2").error("[limit-ceiling]: --cpus is above")
    root_sandbox.sh("true", "--memory", "1k").error("--memory", "1MiB or more")
    root_sandbox("--", "").error("the command after -- is empty")


@pytest.mark.parametrize("shown", [".", ".local", ".local/state", ".local/state/agentrt/sessions/s"])
def test_the_sessions_of_another_user_stay_hidden(root_sandbox, home, shown):
    (home / ".local/state/agentrt/sessions/s").mkdir(parents=True)
    assert "sessions" in root_sandbox.sh("true", "--ro", home / shown).refused("host-path")


def test_a_symlink_that_a_sandbox_could_plant_is_not_followed(sandbox, home, workspace):
    (home / "private").mkdir()
    (workspace / "data").symlink_to(home / "private")
    sandbox.sh("true", "--workspace", workspace, "--ro", workspace / "data").error("planted", str(home / "private"))


@pytest.mark.parametrize("flag", ["--ro", "--workspace"])
def test_nor_is_one_that_appears_after_the_check(root_sandbox, home, workspace, tmp, host_mount, flag):
    """As another sandbox could make it. The start is held up where it reads the host's search list."""
    (home / "private").mkdir()
    (workspace / "data").mkdir()
    root_sandbox.sh("true", flag, workspace / "data").ok()
    (tmp / "empty").touch()
    os.mkfifo(tmp / "slow")
    host_mount("--bind", tmp / "slow", "/etc/resolv.conf")
    process = root_sandbox.runtime.spawn("sandbox", flag, workspace / "data", "--", "true", stderr=subprocess.PIPE)
    with open(tmp / "slow", "w"):
        host_mount("--bind", tmp / "empty", "/etc/resolv.conf")
        (workspace / "data").rmdir()
        (workspace / "data").symlink_to(home / "private")
    assert "changed while the sandbox was starting" in process.communicate(timeout=30)[1]


@pytest.mark.parametrize("flags, top", [(["--workspace", "."], "/workspace"), (["--rw", ".:/data"], "/data")])
def test_such_a_symlink_does_not_move_a_mount(root_sandbox, workspace, flags, top):
    """Its mount point would be made on the host, where the symlink says."""
    (workspace / "elsewhere").mkdir()
    (workspace / "part").symlink_to("elsewhere")
    root_sandbox.sh("true", *flags, "--ro", f"/usr/share:{top}/part/new", cwd=workspace).error("planted", "part")
    assert not list((workspace / "elsewhere").iterdir())
    root_sandbox.sh("true", *flags, "--ro", f"/usr/share:{top}/elsewhere/new", cwd=workspace).ok()


@pytest.mark.parametrize("sandbox", ["user"], indirect=True)
def test_a_closed_directory_does_not_hide_such_a_symlink(sandbox, workspace):
    sandbox.sh("mkdir a; ln -s .. a/up; chmod 0 a", "--workspace", workspace).ok()
    sandbox.sh("true", "--workspace", workspace, "--ro", "/usr/share:/workspace/a/up/new").error("check the way")
    assert not (workspace / "new").exists()


def test_a_mount_that_fails_is_named_by_its_flag_alone(root_sandbox):
    result = root_sandbox.sh("true", "--ro", "/usr/bin/env:/tmp")
    result.error("cannot mount a file")
    assert "agentrt: --ro at /tmp: " in result.err


def test_env_has_the_short_form_of_exec(root_sandbox):
    assert root_sandbox.sh("echo $A", "-e", "A=1").ok() == "1"


@pytest.mark.parametrize("flags, phrase", [
    (["--ro", "/missing"], "--ro: /missing: no such file"), (["--rw", ""], "expected PATH"),
    (["--ro", "~/bin"], "write $HOME"), (["--ro", "/usr:data"], "must be absolute"),
    (["--rw", "/opt:/data:ro"], "nothing may follow"), (["--ro", "/usr:/"], "--rootfs"),
    (["--ro", "/usr:/proc"], "in use"), (["--ro", "/usr:/x", "--rw", "/opt:/x"], "twice"),
    (["--secret", "KEY"], "API_KEY@api.example.com"), (["--secret", f"KEY={SECRET}@{HOST}"], "export the variable"),
    (["--secret", f"{SECRET}@{HOST}"], "--secret"), (["--secret", f"UNSET@{HOST}"], "is not set"),
    (["--secret", "KEY@a b"], "--secret"), (["--secret", f"SHORT@{HOST}"], "is too short"),
    (["--secret", f"KEY@{HOST}", "--secret", "KEY@other.example.com"], "twice"),
    (["--secret", f"KEY@{HOST}", "--env", "COPY"], "--env COPY holds the value of KEY"),
    (["--secret", f"KEY@{HOST}", "--env", f"KEY={SECRET}"], "--env KEY holds the value of KEY"),
    (["--secret", f"KEY@{HOST}", "--", "echo", f"Bearer {SECRET}"], "single quotes"),
    (["--secret", f"LINE@{HOST}", "--", "echo", SECRET], "single quotes"),
    (["--exec"], "--agent claude --exec"), (["--no-review", "--review=kept"], "exclude each other"),
    (["--keep"], "add --session"), (["--session", "../x"], "invalid session name")])
def test_bad_flags(root_sandbox, flags, phrase):
    result = root_sandbox.sh("true", *flags, **environment(KEY=SECRET, COPY=SECRET, LINE=SECRET + "\n", SHORT="abc"))
    assert SECRET not in result.error(phrase) and result.code == 125


def test_a_hidden_command_names_the_flags_that_show_it(sandbox, home):
    program(home / "npm/lib/node_modules/agent/cli.js")
    (home / "my bin").mkdir()
    (home / "my bin/agent").symlink_to("../npm/lib/node_modules/agent/cli.js")
    options = environment(PATH=f"{home}/my bin:{os.environ['PATH']}")
    missing = sandbox("--", "agent", **options)
    assert missing.code == 127 and missing.err.endswith(f"add --ro '{home}/my bin' --ro {home}/npm/lib/node_modules\n")
    flags = ["--ro", home / "my bin", "--ro", home / "npm/lib/node_modules"]
    assert sandbox(*flags, "--", "agent", **options).ok() == "ran"


@pytest.mark.parametrize("sandbox", ["user"], indirect=True)
def test_the_advice_never_names_the_whole_home(sandbox, home):
    tool = program(home / "tool")
    assert sandbox("--", tool).err.endswith(f"add --ro {tool}\n")
    assert sandbox("--ro", tool, "--", tool).ok() == "ran"


@pytest.mark.parametrize("in_session", [False, True])
@pytest.mark.parametrize("sandbox", ["root"], indirect=True)
def test_a_hidden_interpreter_is_named(sandbox, session, home, in_session):
    program(home / "node/bin/node")
    program(home / "bin/agent").write_text(f"#!{home}/node/bin/node\n")
    result = sandbox(*(session if in_session else []), "--ro", home / "bin", "--", home / "bin/agent")
    assert result.code == 127 and result.err.endswith(f"add --ro {home}/node/bin\n")


def test_env_passes_only_what_is_named(sandbox):
    result = sandbox.sh('echo "$A,${B-unset},${C-unset}"', "--env", "A", "--env", "C", **environment(A="x=1", B="2"))
    assert result.ok() == "x=1,unset,unset"


def test_etc_has_public_tables_and_the_search_list(root_sandbox, tmp, host_mount, bundle):
    (tmp / "resolv.conf").write_text("nameserver 192.0.2.1\nsearch corp.example.com\n")
    host_mount("--bind", tmp / "resolv.conf", "/etc/resolv.conf")
    out = root_sandbox.sh("getent services ssh; cat /etc/resolv.conf; ls /etc").ok()
    assert "22/tcp" in out and "search corp.example.com" in out
    assert "192.0.2.1" not in out and "shadow" not in out and "machine-id" not in out
    assert "search corp.example.com" in root_sandbox.sh("cat /etc/resolv.conf", "--rootfs", bundle.rootfs).ok()


def test_the_passwords_among_javas_settings_are_hidden(root_sandbox, tmp, host_mount):
    settings = tmp / "etc/java-0-openjdk/management"
    settings.mkdir(parents=True)
    (settings / "jmxremote.password").write_text("private\n")
    (settings / "jmxremote.access").write_text("public\n")
    host_mount("-t", "overlay", "-o", f"lowerdir={tmp}/etc:/etc", "overlay", "/etc")
    assert root_sandbox.sh("cat /etc/java-0-openjdk/management/*").ok() == "public"


@pytest.mark.parametrize("profile", ["dev", "workbench", "compat"])
def test_every_profile_has_a_home(sandbox, profile):
    result = sandbox.sh("touch ~/file /tmp/file && cd && pwd", "--profile", profile)
    assert result.ok() == "/root" and "engine" not in result.err


def test_a_profile_is_named_once(root_sandbox):
    root_sandbox.runtime("--profile", "dev", "sandbox", "--profile", "strict", "--", "true").error("disagrees")


@pytest.mark.parametrize("place, remedy", [("/tmp", "--rw DIR:/tmp"), ("HOME", "--session")])
def test_a_full_directory_is_explained(sandbox, tmp, place, remedy):
    use_profile(sandbox.runtime, tmp, scratch={"size": "1MiB"})
    result = sandbox.sh(f"head -c 2000000 /dev/zero >{place.replace('HOME', '~')}/big")
    line, = [line for line in result.err.splitlines() if "is full" in line]
    assert f"{place} is full, at its limit of 1MiB" in line and remedy in line


@pytest.fixture
def service(sandbox, hosts, host_mount, tmp):
    host_mount("--bind", hosts.resolv_conf, "/etc/resolv.conf")
    use_profile(sandbox.runtime, tmp, network={"caFile": str(hosts.certificate)})
    Service(hosts).demand_secret(lambda exchange: exchange.reply("welcome\n"))


def finish(process):
    return process.communicate("\n", timeout=30)[0]


def test_a_secret_reaches_its_host_and_nothing_else(sandbox, service, tmp, host_mount):
    # Other tests put the value into a command's arguments, which the lane's log then has.
    host_mount("-t", "tmpfs", "log", "/var/log")
    running = sandbox.start(f"{FETCH}; env; cat /proc/*/environ /proc/*/cmdline", "--secret", f"KEY@{HOST}",
                            "--env", "KEY", **environment(KEY=SECRET))
    for pid in procfs.pids_named("agentrt"):
        with open(f"/proc/{pid}/environ", "rb") as file:
            assert SECRET.encode() not in file.read()
    on_disk = subprocess.run(["grep", "-rlsD", "skip", SECRET, tmp, "/dev/shm", "/var/log"], capture_output=True)
    assert on_disk.stdout == b""
    sandbox.runtime("policy", "reload", sandbox.runtime("list", "--quiet").ok()).ok()
    out = finish(running)
    assert out.startswith("welcome\n") and "agentrt_" in out and SECRET not in out


def test_a_session_keeps_the_placeholder_and_takes_a_new_value(sandbox, service, session):
    flags = [*session, "--secret", f"KEY@{HOST}"]
    first = sandbox.sh("echo $KEY", *flags, **environment(KEY=SECRET)).ok()
    assert sandbox.sh(f"echo $KEY; {FETCH}", *session, **environment(KEY=SECRET)).ok().split() == [first, "welcome"]
    without = sandbox.sh("echo ${KEY-none}", *session)
    assert without.ok() == "none" and "KEY is not set" in without.err

    assert "welcome" not in sandbox.sh(FETCH, *session, "--keep", **environment(KEY="an-expired-key")).ok()
    assert sandbox.sh(FETCH, *flags, **environment(KEY=SECRET)).ok() == "welcome"
    assert sandbox.sh(FETCH, *session, "--redact").ok() == "welcome"
