"""create, start, state, kill, delete, run, ps and list."""
import json
import os
import signal
import subprocess

import pytest

from harness import cgroups, procfs
from harness.wait import wait_for


def test_states_in_order(runtime, bundle):
    bundle.config["annotations"] = {"org.example.key": "value"}
    container = runtime.create(bundle.shell("echo started; exec sleep 1000"))
    state = container.state()
    assert state["ociVersion"].startswith("1.")
    assert (state["id"], state["status"], state["bundle"]) == (bundle.id, "created", str(bundle.path))
    assert state["rootfs"] == str(bundle.rootfs)
    assert state["annotations"]["org.example.key"] == "value"
    assert container.output == ""

    container.start().ok()
    container.wait_for_output("started")
    assert (container.status, container.pid) == ("running", state["pid"])

    container.kill("KILL").ok()
    container.wait_until_stopped()
    assert container.pid == 0

    container.delete().ok()
    runtime("state", bundle.id).error("does not exist")


@pytest.mark.parametrize("code", [0, 1, 42, 255])
def test_run_exits_as_the_program_does(runtime, bundle, code):
    result = runtime.run(bundle.shell(f"exit {code}"))
    assert (result.code, result.out, result.err) == (code, "", "")


def test_run_passes_stdio_through(runtime, bundle):
    result = runtime.run(bundle.shell("cat; echo problem >&2"), input="data")
    assert (result.code, result.out, result.err) == (0, "data", "problem\n")


def test_bundle_defaults_to_the_current_folder(runtime, bundle):
    assert runtime("run", bundle.id, cwd=bundle.command("echo", "hi").save()).ok() == "hi"


@pytest.mark.parametrize("flags", ["-b {}", "--bundle={}"])
def test_bundle_may_be_relative(runtime, bundle, flags):
    bundle.command("echo", "hi").save()
    assert runtime("run", *flags.format(bundle.id).split(), bundle.id, cwd=bundle.path.parent).ok() == "hi"


def test_config_from_spec_runs(runtime, bundle):
    runtime("spec", "--bundle", bundle.path).ok()
    bundle.config = json.loads((bundle.path / "config.json").read_text())
    bundle.set("process.terminal", False).set("linux.cgroupsPath", bundle.cgroup)
    assert runtime.sh(bundle, "echo hi") == "hi"


def test_run_detached(runtime, bundle):
    container = runtime.create(bundle.shell("echo started; exec sleep 1000"), "--detach", verb="run")
    container.wait_for_output("started")
    assert container.status == "running"


def test_run_keeps_the_container_when_asked(runtime, bundle):
    assert runtime.run(bundle.shell("exit 3"), "--keep").code == 3
    assert json.loads(runtime("state", bundle.id).ok())["status"] == "stopped"
    runtime("delete", bundle.id).ok()


def test_pid_file(runtime, bundle, tmp):
    container = runtime.create(bundle, "--pid-file", tmp / "pid")
    # No newline: containerd's shim does not trim one.
    assert (tmp / "pid").read_text() == str(container.pid)
    assert procfs.status_of(container.pid)["NSpid"] == f"{container.pid} 1"


def test_relative_pid_file_is_relative_to_the_caller(runtime, bundle, tmp):
    container = runtime.create(bundle, "--pid-file", "pid", cwd=tmp)
    assert (tmp / "pid").read_text() == str(container.pid)


def test_config_is_read_only_at_create(runtime, bundle):
    container = runtime.create(bundle.shell("echo first; exec sleep 1000"))
    (bundle.path / "config.json").unlink()
    container.start().ok()
    container.wait_for_output("first")
    assert container.sh("echo second") == "second"


def test_start_works_once(runtime, bundle):
    container = runtime.launch(bundle)
    container.start().error("running")
    container.kill("KILL").ok()
    container.wait_until_stopped()
    container.start().error("stopped")


def test_delete_spares_a_running_container(runtime, bundle):
    container = runtime.launch(bundle)
    container.delete().error("running")
    assert container.status == "running"


@pytest.mark.parametrize("started, flags", [(False, []), (False, ["-f"]), (True, ["--force"])])
def test_delete_ends_the_process(runtime, bundle, started, flags):
    container = runtime.launch(bundle) if started else runtime.create(bundle)
    pid = container.pid
    container.delete(*flags).ok()
    assert not procfs.is_alive(pid)
    assert not cgroups.folders(bundle.cgroup)


def test_id_is_free_after_delete(runtime, bundle):
    runtime.launch(bundle).delete("--force").ok()
    assert runtime.sh(bundle, "echo again") == "again"


def test_ps(runtime, bundle):
    container = runtime.launch(bundle, "sleep 1001 & echo ready; exec sleep 1002")
    container.wait_for_output("ready")
    pids = container.pids()
    assert len(pids) == 2 and container.pid in pids

    header, *rows = runtime("ps", bundle.id).ok().splitlines()
    column = header.split().index("PID")
    assert sorted(int(row.split()[column]) for row in rows) == sorted(pids)


def test_list(runtime, make_bundle):
    created, running = runtime.create(make_bundle()), runtime.launch(make_bundle())
    expected = {each.id: [str(each.pid), each.status, str(each.bundle.path)] for each in (created, running)}

    entries = json.loads(runtime("list", "--format", "json").ok())
    assert {entry["id"]: [str(entry["pid"]), entry["status"], entry["bundle"]] for entry in entries} == expected
    rows = [row.split() for row in runtime("list").ok().splitlines()[1:]]
    assert {row[0]: row[1:4] for row in rows} == expected
    assert sorted(runtime("list", "-q").ok().split()) == sorted(expected)


def test_works_with_its_stdio_closed(runtime, bundle, shared):
    bundle.bind(shared, "/shared").shell("readlink /proc/1/fd/0 >/shared/stdin; true").save()
    process = runtime.spawn("run", "--bundle", bundle.path, bundle.id, stdin=None, stdout=None,
                            preexec_fn=lambda: os.closerange(0, 3))
    assert process.wait() == 0
    assert (shared / "stdin").read_text().endswith("/null\n")


def test_create_leaves_no_holder_of_its_stdio_but_the_container(runtime, bundle):
    bundle.shell("exec >&-; exec sleep 1000").save()
    process = runtime.spawn("run", "--detach", "--bundle", bundle.path, bundle.id, stderr=subprocess.DEVNULL)
    assert process.wait() == 0
    os.set_blocking(process.stdout.fileno(), False)
    wait_for(lambda: process.stdout.buffer.raw.read(1) == b"", "the end of stdout")
    runtime("delete", "--force", bundle.id).ok()


def test_unreaped_init_counts_as_stopped(runtime, bundle):
    process = runtime.spawn("run", "--bundle", bundle.shell("echo ready; read line").save(), bundle.id)
    assert process.stdout.readline() == "ready\n"
    process.send_signal(signal.SIGSTOP)
    runtime("kill", bundle.id, "KILL").ok()
    wait_for(lambda: json.loads(runtime("state", bundle.id).ok())["status"] == "stopped", "stopped")
    process.send_signal(signal.SIGCONT)
    assert process.wait() == 137
