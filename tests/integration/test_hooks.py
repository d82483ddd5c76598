"""All six kinds of hook."""
import json

import pytest

from harness import procfs

CREATE_STAGES = ["prestart", "createRuntime", "createContainer"]
STAGES = [*CREATE_STAGES, "startContainer", "poststart", "poststop"]


@pytest.fixture
def hooked(bundle, shared):
    """The shared folder has the same path inside, where startContainer hooks run."""
    return bundle.bind(shared, shared).command("sleep", 1000)


def test_order(runtime, hooked, shared):
    log = shared / "log"
    log.touch()
    log.chmod(0o666)
    for stage in STAGES:
        hooked.hook(stage, f"echo {stage} >>{log}")
    hooked.hook("poststop", f"echo last >>{log}")

    container = runtime.create(hooked)
    assert log.read_text().split() == CREATE_STAGES
    container.start().ok()
    assert log.read_text().split() == STAGES[:-1]
    container.delete("--force").ok()
    assert log.read_text().split() == [*STAGES, "last"]


@pytest.mark.parametrize("stage, status", [
    *[(stage, "created") for stage in CREATE_STAGES],
    ("startContainer", "created"), ("poststart", "running"), ("poststop", "stopped"),
])
def test_state_arrives_on_stdin(runtime, hooked, shared, stage, status):
    hooked.set("annotations", {"key": "value"}).hook(stage, f"/bin/cat >{shared}/state")
    container = runtime.launch(hooked)
    pid = container.pid
    container.delete("--force").ok()

    state = json.loads((shared / "state").read_text())
    assert (state["id"], state["bundle"], state["annotations"]["key"]) == (hooked.id, str(hooked.path), "value")
    assert state["status"] == status
    if stage in ("prestart", "createRuntime", "poststart"):
        assert state["pid"] == pid


@pytest.mark.parametrize("stage", STAGES)
def test_namespaces(runtime, hooked, shared, stage):
    hooked.hook(stage, f"/bin/readlink /proc/self/ns/net >{shared}/namespace")
    container = runtime.launch(hooked)
    expected = procfs.namespace_of(container.pid if stage.endswith("Container") else "self", "network")
    container.delete("--force").ok()
    assert (shared / "namespace").read_text().strip() == expected


def test_arguments_and_environment(runtime, bundle, shared):
    bundle.set("hooks.prestart", [{
        "path": "/bin/sh", "env": ["GIVEN=yes"],
        "args": ["sh", "-c", f'echo "$0|$1|$GIVEN|$TEST_CGROUP" >{shared}/seen', "zero", "two words"]}])
    runtime.run(bundle).ok()
    assert (shared / "seen").read_text() == "zero|two words|yes|\n"


def test_prestart_can_add_a_network_interface(runtime, bundle):
    script = r"""pid=$(sed 's/.*"pid": *\([0-9]*\).*/\1/' | grep -x '[0-9]*')
                 nsenter -t "$pid" -n ip link add eth0 type veth peer name peer0"""
    bundle.hook("prestart", script, env=["PATH=/usr/sbin:/usr/bin:/sbin:/bin"])
    assert "eth0" in runtime.sh(bundle, "ls /sys/class/net").split()


def test_output_of_a_hook_stays_out_of_the_containers(runtime, bundle):
    result = runtime.run(bundle.hook("prestart", "echo noise; echo noise >&2"))
    assert (result.code, result.out, result.err) == (0, "", "")


def test_large_state_and_a_hook_that_does_not_read_it(runtime, bundle):
    bundle.set("annotations", {f"key{index}": "x" * 4000 for index in range(50)})
    assert runtime.sh(bundle.hook("prestart", "head -c 200000 /dev/zero"), "echo ran") == "ran"


@pytest.mark.parametrize("stage", CREATE_STAGES)
def test_failure_fails_create(runtime, bundle, shared, stage):
    bundle.hook(stage, "echo first line >&2; echo the reason >&2; exit 3").hook(stage, f"echo >{shared}/next")
    runtime.try_create(bundle).error(stage, "the reason")
    assert not (shared / "next").exists()


def test_poststop_runs_after_a_failed_create(runtime, bundle, shared):
    bundle.hook("createRuntime", "exit 1").hook("poststop", f"echo >{shared}/cleaned")
    runtime.try_create(bundle).error("createRuntime")
    assert (shared / "cleaned").exists()


@pytest.mark.parametrize("stage", ["startContainer", "poststart"])
def test_failure_fails_run(runtime, hooked, stage):
    runtime.run(hooked.hook(stage, "exit 3")).error(stage)


def test_failing_poststop_stops_neither_delete_nor_later_hooks(runtime, bundle, shared):
    container = runtime.create(bundle.hook("poststop", "exit 3").hook("poststop", f"echo >{shared}/next"))
    container.delete().ok()
    assert (shared / "next").exists()


def test_timeout(runtime, bundle):
    runtime.try_create(bundle.hook("prestart", "sleep 1000; true", timeout=1)).error("prestart")


def test_missing_program(runtime, bundle, tmp):
    runtime.try_create(bundle.set("hooks.prestart", [{"path": str(tmp / "absent")}])).error("prestart")
