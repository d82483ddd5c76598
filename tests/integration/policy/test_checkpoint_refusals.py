"""What checkpoint and restore refuse before CRIU is needed. tests/guest/test_checkpoint.py has the rest."""
import fcntl
import json
import os
import shutil
import subprocess

import pytest

from harness.policy import use_profile
from harness.runtime import Container
from harness.wait import wait_for


@pytest.fixture
def allowed(agentrt, tmp):
    return use_profile(agentrt, tmp, checkpoint=True)


@pytest.fixture
def running(allowed, bundle, shared):
    bundle.bind(shared, "/shared").shell("echo up; read -r line")
    process = allowed.spawn("run", "--bundle", bundle.save(), bundle.id, stderr=subprocess.DEVNULL)
    assert process.stdout.readline() == "up\n"
    yield Container(allowed, bundle)
    process.stdin.close()
    process.wait()


@pytest.fixture
def image(running, tmp):
    """Only the manifest, which is all that policy reads."""
    (tmp / "image").mkdir(mode=0o700)
    shutil.copy(running.runtime.root / running.id / "checkpoint.json", tmp / "image")
    return tmp / "image"


def restore(runtime, bundle, image):
    bundle.set("linux.cgroupsPath", bundle.cgroup + "-again")
    return runtime("restore", "--bundle", bundle.save(), "--image-path", image, "again")


def test_off_by_default(agentrt, bundle, make_bundle, tmp):
    container = agentrt.launch(bundle)
    agentrt("checkpoint", "--image-path", tmp / "image", container.id).refused("checkpoint")
    assert container.status == "running" and not (tmp / "image").exists()
    agentrt.try_create(make_bundle(), "--detach", "--image-path", tmp, verb="restore").refused("checkpoint")


def test_only_what_runs(agentrt, bundle, tmp):
    agentrt("checkpoint", "nobody").error("does not exist")
    agentrt("checkpoint", "--image-path", tmp / "image", agentrt.create(bundle).id).error("not running")


@pytest.mark.parametrize("verb", ["checkpoint", "restore"])
def test_unsupported_flags(agentrt, verb):
    for flag in ["--pre-dump", "--parent-path=a", "--auto-dedup", "--lazy-pages", "--status-fd=3",
                 "--page-server=a:1", "--ext-unix-sk", "--shell-job", "--link-remap", "--tcp-skip-in-flight",
                 "--lsm-profile=a:b", "--lsm-mount-context=a", "--manage-cgroups-mode=full", "--empty-ns=ipc"]:
        agentrt(verb, flag, "id").error(flag.split("=")[0], "is not supported")


def test_what_it_does_without_is_said(allowed, bundle):
    assert any("without Landlock" in note for note in allowed.explain(bundle)["notes"])
    result = allowed.run(bundle.shell("unshare -U true 2>&1; cat /run/agentrt/denials*"))
    assert "without Landlock" in result.err
    assert result.ok().endswith("Operation not permitted")


@pytest.mark.parametrize("keys, change, phrase", [
    ({"extends": "dev"}, lambda bundle: None, "user namespace"),
    ({"root": "disposable"}, lambda bundle: None, "disposable root"),
    ({}, lambda bundle: bundle.set("process.terminal", True), "terminal"),
    ({}, lambda bundle: bundle.set("linux.seccomp", {"defaultAction": "SCMP_ACT_ALLOW", "listenerPath": "/a"}),
     "listener"),
    ({"credentials": [{"env": "TOKEN", "file": "/a/token", "hosts": ["api.example.com"]}]}, lambda bundle: None,
     "placeholders"),
])
def test_what_could_not_be_carried(agentrt, bundle, tmp, keys, change, phrase):
    change(bundle)
    refusals = use_profile(agentrt, tmp, checkpoint=True, **keys).explain(bundle)["refusals"]
    assert any(refusal["rule"] == "checkpoint" and phrase in refusal["message"] for refusal in refusals), refusals


def test_shared_namespace(allowed, running, make_bundle):
    assert "checkpoint" in allowed.refusals(make_bundle().namespace("ipc", f"/proc/{running.pid}/ns/ipc"))


def test_descriptors_that_only_landlock_guards(allowed, bundle):
    assert "as stdout" in allowed.try_create(bundle).refused("checkpoint")
    assert "stdio alone" in allowed.run(bundle, "--preserve-fds", "1").refused("checkpoint")


def test_folder_of_a_checkpoint(allowed, running, tmp, shared):
    def checkpoint(folder):
        return allowed("checkpoint", "--image-path", folder, running.id)

    checkpoint(shared / "image").error("the container can reach", "/shared")
    checkpoint(running.bundle.rootfs / "image").error("the container can reach")
    assert not (shared / "image").exists()
    folder = tmp / "used"
    folder.mkdir()
    (folder / "file").write_text("kept")
    checkpoint(folder).error("is not empty")
    folder.chmod(0o777)
    checkpoint(folder).error("another user can write")
    assert (folder / "file").read_text() == "kept" and running.status == "running"


def test_links_on_the_way_to_the_folder(allowed, running, tmp, shared):
    (tmp / "outside").mkdir()
    (shared / "link").symlink_to(tmp / "outside")
    (tmp / "indirect").symlink_to(os.path.relpath(shared / "link", tmp))
    (tmp / "loop").symlink_to("loop")
    for path in (shared / "link/image", tmp / "indirect/image", "outside/../indirect"):
        allowed("checkpoint", "--image-path", path, running.id, cwd=tmp).error("the container can reach", "/link")
    allowed("checkpoint", "--image-path", tmp / "loop", running.id).error("symbolic links")
    assert os.listdir(tmp / "outside") == []


def test_one_checkpoint_at_a_time_in_a_folder(allowed, running, tmp):
    (tmp / "image").mkdir()
    other = os.open(tmp / "image", os.O_RDONLY)
    fcntl.flock(other, fcntl.LOCK_EX)
    result = allowed("checkpoint", "--image-path", tmp / "image", running.id)
    os.close(other)
    result.error("another checkpoint")


def test_missing_criu_is_said_early(allowed, bundle):
    hide = 'for f in /usr/*bin/criu /usr/local/*bin/criu; do [ ! -e $f ] || mount --bind /dev/null $f; done; exec "$@"'
    allowed.launcher = ["unshare", "--mount", "sh", "-c", hide, "sh"]
    result = allowed.run(bundle.shell("echo ran"))
    assert result.ok() == "ran" and "criu is missing" in result.err
    [finding] = [check for check in json.loads(allowed("doctor", "--json").out)["checks"] if check["name"] == "criu"]
    assert finding["status"] == "warning" and "criu is missing" in finding["fix"]


def test_a_bind_that_has_moved(allowed, bundle, shared, tmp):
    (shared / "a/held").mkdir(parents=True)
    (tmp / "held").mkdir()
    bundle.bind(shared, "/shared").bind(tmp / "held", "/shared/a/held").shell("mv /shared/a /shared/b && echo up; cat")
    process = allowed.spawn("run", "--bundle", bundle.save(), bundle.id, stderr=subprocess.DEVNULL)
    assert process.stdout.readline() == "up\n"
    result = allowed("checkpoint", "--image-path", tmp / "image", bundle.id)
    process.stdin.close()
    assert process.wait() == 0
    result.error("/shared/a/held has moved")


def test_an_exec_would_be_lost(allowed, running, tmp):
    allowed.spawn("exec", running.id, "sleep", "1000")
    wait_for(lambda: len(running.pids()) > 1, "the exec")
    allowed("checkpoint", "--image-path", tmp / "image", running.id).error("came from an exec")
    assert running.status == "running" and os.listdir(tmp / "image") == []


def test_folder_of_a_restore(allowed, bundle, image, tmp):
    restore(allowed, bundle, tmp / "none").error("--image-path", "no such file")
    os.chown(image, 1234, 0)
    restore(allowed, bundle, image).error("another user can write")
    os.chown(image, 0, 0)
    (image / "checkpoint.json").write_text("{")
    restore(allowed, bundle, image).error("checkpoint.json")
    (image / "checkpoint.json").unlink()
    restore(allowed, bundle, image).error("no finished checkpoint")


@pytest.mark.parametrize("keys, change, name", [
    ({}, lambda bundle: bundle.set("process.user.uid", 1234), "process.user"),
    ({}, lambda bundle: bundle.config["mounts"][-1]["options"].append("ro"), "mounts[/shared]"),
    ({}, lambda bundle: bundle.without_mounts("/shared"), "mounts[/shared]"),
    ({"seccomp": {"allowGroups": ["debug"]}}, lambda bundle: None, "seccomp"),
])
def test_restore_under_other_confinement(allowed, bundle, image, tmp, keys, change, name):
    change(bundle)
    assert name in restore(use_profile(allowed, tmp, checkpoint=True, **keys), bundle, image).refused("checkpoint")


def test_restore_is_judged_like_a_create(allowed, bundle, image):
    message = restore(allowed, bundle.without_namespace("pid"), image).error("refused by policy")
    assert "[checkpoint]" not in message
