"""The tier wasm: what is run, what the module is granted, and what its engine may do."""
import json
import os
import socket
import subprocess
from pathlib import Path

import pytest

from harness import seccomp
from harness.bundle import base_process, capture
from harness.policy import use_profile
from harness.terminal import spawn_on_terminal


@pytest.fixture
def tier_name():
    return "wasm"


def start(agentrt, bundle):
    container = agentrt.create(bundle)
    container.start().ok()
    container.wait_for_output("ready")
    return container


def engine_of(container):
    pid, = set(container.pids()) - {container.pid}
    return pid


def test_the_environment_reaches_only_the_module_and_whole(agentrt, job):
    variables = {"EMPTY": "", "ODD": ' a="b",\\c\t\x7fé:\'] ', "LD_PRELOAD": "/bin/job", "RUST_LOG": "trace",
                 "FORWARD_HOST_ENV": "true"}
    bundle = job(*(word for name in [*variables, "WASMER_DIR"] for word in ("env", name)),
                 "say", "--net", "say", "", "say", "--", "wait", "ready")
    bundle.process["env"] += ["EMPTY=overridden", *(f"{name}={value}" for name, value in variables.items())]
    container = start(agentrt, bundle)
    assert container.output.splitlines() == [*variables.values(), "unset", "--net", "", "--", "ready"]
    shown = "".join(Path(f"/proc/{pid}/{file}").read_text() for pid, file in [
        (container.pid, "cmdline"), (engine_of(container), "cmdline"), (engine_of(container), "environ")])
    assert "trace" not in shown


def test_only_a_module_in_the_container_is_run(agentrt, job, tier):
    bundle = job("wait", "ready")
    root = bundle.rootfs
    subprocess.run([tier.keys["engine"], "compile", tier.program, "-o", root / "native.wasmu"], check=True,
                   capture_output=True, env={"WASMER_DIR": str(bundle.path)})
    bundle.add_file("/text.wat", '(module (func (export "_start")))')
    bundle.add_file("/short.wasm", "\0asm")
    bundle.add_file("/package/wasmer.toml")
    bundle.add_link("/etc/launcher", "/agentrt-wasm")
    os.mkfifo(root / "etc/fifo")
    container = start(agentrt, bundle)
    for name, code, reason in [
            *((name, 126, "not a WebAssembly module") for name in ("/native.wasmu", "/text.wat", "/short.wasm", "sh")),
            ("/package", 126, "permission denied"), ("/etc/fifo", 126, "permission denied"),
            *((name, 127, "no such file") for name in (
                "absent", "owner/package", "https://web.example.com/a.wasm", "/etc/launcher", "../agentrt-wasm"))]:
        result = container.exec(name)
        assert result.code == code and result.error(f"exec {name}: ", reason)


def test_a_first_program_that_is_no_module(agentrt, job):
    result = agentrt.run(job().command("sh"))
    assert result.code == 126 and result.error("exec sh: not a WebAssembly module")


def test_a_module_need_not_be_executable_but_its_mount_must(agentrt, job, tier, shared):
    (shared / "a:b=c.wasm").write_bytes(tier.program.read_bytes())
    container = start(agentrt, job("wait", "ready").bind(shared, "/yes").bind(shared, "/no", "noexec"))
    assert container.exec("/yes/a:b=c.wasm", "say", "ran").ok() == "ran"
    container.exec("/no/a:b=c.wasm").error("permission denied")


def test_exec_leaves_no_pile_of_copies(agentrt, job):
    container = start(agentrt, job("wait", "ready"))
    for _ in range(3):
        container.exec("job").ok()
    assert len(os.listdir(f"/proc/{container.pid}/root/tmp")) == 2


def test_the_module_sees_the_container_and_no_more(agentrt, job, shared, tmp):
    (tmp / "file").touch()
    (tmp / "file").chmod(0o666)
    seen = ["/a=b/c:d", "/lib/file", "/etc/near"]
    unseen = ["/proc/self/status", "/p/self/status", "/all/proc/self/status", "/etc/status", "/sys/kernel/fscaps",
              "/agentrt-wasm", "/../agentrt-wasm", "/etc/launcher", "/etc/up"]
    bundle = job(*(word for path in seen + unseen for word in ("read", path)),
                 "write", "/x/y:z=/made", "write", "/file", "write", "/dev/null")
    bundle.bind(shared, "/x/y:z=").bind(tmp / "file", "/file")
    (bundle.rootfs / "root").chmod(0o700)
    os.mkfifo(bundle.rootfs / "fifo")
    for path in ("/a=b/c:d", "/usr/lib/file"):
        bundle.add_file(path, "seen")
    for path, target in {"/lib": "/usr/lib", "/etc/near": "../a=b/c:d", "/p": "proc", "/all": "/", "/no": "x/no",
                         "/etc/status": "../proc/self/status", "/etc/launcher": "/agentrt-wasm",
                         "/etc/up": "../../agentrt-wasm"}.items():
        bundle.add_link(path, target)
    assert agentrt.run(bundle).ok().split() == ["seen"] * len(seen) + ["unreadable"] * len(unseen) + ["written"] * 3
    assert (shared / "made").read_text() == (tmp / "file").read_text() == "data"


@pytest.mark.parametrize("target", ["/proc/self", "../proc/self"])
def test_a_folder_that_turns_into_a_link_leads_nowhere(agentrt, job, shared, target):
    (shared / "folder").mkdir()
    (shared / "folder/file").write_text("seen")
    bundle = job("read", "/shared/folder/file", "read", "-", "read", "/shared/folder/status").bind(shared, "/shared")
    running = agentrt.spawn("run", "--bundle", bundle.save(), bundle.id, stdin=subprocess.PIPE)
    assert running.stdout.readline() == "seen\n"
    (shared / "folder").rename(shared / "old")
    (shared / "folder").symlink_to(target)
    assert running.communicate("swapped\n")[0].split() == ["swapped", "unreadable"]


def test_read_only_files_can_be_read_and_not_changed(agentrt, job, shared):
    (shared / "file").write_text("kept")
    (shared / "file").chmod(0o444)
    paths = ["/shared/file", "/etc/file", "/file"]
    bundle = job(*(word for path in paths for word in ("change", path, "write", path, "read", path)))
    for path in paths[1:]:
        bundle.add_file(path, "kept", 0o666)
    lines = agentrt.run(bundle.bind(shared, "/shared")).ok().split()
    # wasmer does not tell the module that `change` failed.
    assert (lines[1::3], lines[2::3]) == (["unwritable"] * 3, ["kept"] * 3)
    assert (shared / "file").read_text() == (bundle.rootfs / "etc/file").read_text() == "kept"


@pytest.mark.parametrize("name", ["a:b", "\udcff"])
def test_a_folder_that_wasmer_would_misread(agentrt, job, name):
    bundle = job("say", "ran")
    (bundle.rootfs / name).mkdir()
    result = agentrt.run(bundle)
    assert (result.code, result.out) == (126, "") and result.error("use a UTF-8 name with no colon")


def test_what_it_cannot_keep_is_refused(agentrt, make_bundle, job, configure):
    assert "working directory" in agentrt.run(make_bundle().set("process.cwd", "/tmp")).refused("profile")
    container = start(agentrt, job("wait", "ready"))
    container.exec_process({**base_process("job"), "cwd": "/tmp"}).error("WASI has no working directory")
    refusals = agentrt.explain(make_bundle().mount("/etc/p", "proc"))["refusals"]
    assert "cannot hide the proc mount at /etc/p" in json.dumps(refusals)
    configure(devices={"allow": ["/dev/fuse"]})
    fuse = {"path": "/dev/fuse", "type": "c", "major": 10, "minor": 229}
    assert "cannot pass in /dev/fuse" in json.dumps(
        agentrt.explain(make_bundle().set("linux.devices", [fuse]))["refusals"])
    for keys, reason in [({"root": "disposable"}, "cannot write to the root"),
                         ({"mounts": {"allowSockets": ["/run/own.sock"]}}, "cannot reach the host's sockets"),
                         ({"network": {"mode": "open"}}, "has no network")]:
        configure(**keys)
        assert reason in agentrt.run(make_bundle()).refused("profile")


def test_more_descriptors_are_not_dropped_unseen(agentrt, job):
    agentrt.launcher = ["sh", "-c", 'exec "$@" 3</dev/null', "sh"]
    agentrt.try_create(job(), "--preserve-fds", 1).error("passes in only stdio")


def test_the_engine_has_no_sockets_and_keeps_to_the_configs_filter(agentrt, job):
    bundle = job("wait", "ready").set("linux.seccomp", capture("docker-default")["linux"]["seccomp"])
    for rule in bundle.linux["seccomp"]["syscalls"]:
        rule["names"] = [name for name in rule["names"] if name != "mknodat"]
    filters = seccomp.filters_of(engine_of(start(agentrt, bundle)))
    assert seccomp.allows(filters, seccomp.number("read"))
    assert not seccomp.allows(filters, seccomp.number("socket"), first_argument=socket.AF_INET)
    assert not seccomp.allows(filters, seccomp.number("mknodat"))


def test_the_engine_can_write_only_to_what_the_module_may(agentrt, job, configure, tmp):
    engine = tmp / "bin/mock"
    engine.parent.mkdir()
    engine.write_text("""#!/bin/sh
        for path in /workload/tmp/file /tmp/file /proc/self/comm /workload/proc/self/comm; do
            if echo text >$path; then echo $path; fi; done""")
    engine.chmod(0o755)
    configure(engine=str(engine))
    assert agentrt.run(job()).ok() == "/workload/tmp/file"


def test_it_fits_the_strict_profile(agentrt, job, tier, tmp):
    assert use_profile(agentrt, tmp, extends="strict", **tier.keys).run(job("say", "ran")).ok() == "ran"


def test_a_file_made_in_the_root_stays_with_the_module(agentrt, job):
    bundle = job("write", "/made", "read", "/made")
    assert agentrt.run(bundle).ok().split() == ["written", "data"] and not (bundle.rootfs / "made").exists()


def test_in_a_user_namespace(agentrt, job, configure):
    configure(user="namespaced-root")
    container = start(agentrt, job("write", "/tmp/note", "wait", "ready"))
    assert container.exec("job", "read", "/tmp/note").ok() == "data"


def test_text_that_is_not_utf8(agentrt, job):
    container = start(agentrt, job("wait", "ready"))
    container.exec("job", "say", "\udcff").error("argument 2 is not UTF-8")
    container.exec("job", flags=["--env", "NAME=\udcff"]).error("the variable NAME is not UTF-8")


def test_a_trap_is_a_failure(agentrt, job):
    result = agentrt.run(job("crash", "before"))
    assert result.code != 0 and result.out == "before\n" and "unreachable" in result.err


def test_terminal_and_interrupt(agentrt, job):
    bundle = job("say", "name?", "read", "-", "wait", "ready").set("process.terminal", True)
    process, terminal = spawn_on_terminal(agentrt, "run", "--bundle", bundle.save(), bundle.id)
    with terminal:
        terminal.expect("name?")
        terminal.type("typed\r")
        assert terminal.expect("ready").count("typed") == 2
        terminal.type("\x03")
        assert process.wait() > 0  # wasmer catches SIGINT, and exits with a code of its own choice


def test_doctor_does_not_mind_a_tier_that_no_profile_uses(agentrt):
    finding, = (check for check in json.loads(agentrt("doctor", "--json").out)["checks"]
                if check["name"] == "tier wasm")
    assert finding["status"] == "ok"
    assert finding["detail"].endswith("/wasmer") or "unused, and not ready: wasmer is missing" in finding["detail"]
