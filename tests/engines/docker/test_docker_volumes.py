"""Docker's volumes, and its ways to change a container's root, under the stricter profiles."""
import json
import os
import signal
from pathlib import Path

import pytest

from harness import command, lane
from harness.docker import IMAGE
from harness.wait import wait_for


def test_a_new_volume_is_writable_and_shared(docker):
    for runtime in ("agentrt", "agentrt-dev"):
        for writer in (runtime, "agentrt", "agentrt-dev", "runc"):
            docker.sh(f"echo {writer} >>/data/log", f"--runtime={writer}", f"--volume=for-{runtime}:/data")
        assert len(docker.sh("cat /data/log", f"--volume=for-{runtime}:/data:ro").split()) == 4
        docker("volume", "rm", f"for-{runtime}").ok()


def test_a_copy_that_does_not_arrive_is_reported(docker, tmp):
    (tmp / "file").write_text("copied")
    container = docker("create", "--runtime=agentrt", IMAGE, "sleep", "1000").ok()
    docker("cp", tmp / "file", f"{container}:/tmp/early").ok()
    docker("start", container).ok()
    docker("cp", tmp / "file", f"{container}:/tmp/late").ok()
    docker("cp", tmp / "file", f"{container}:/etc/late").ok()
    assert docker("exec", container, "cat", "/tmp/early", "/etc/late").ok() == "copiedcopied"
    denied = command.run([lane.BUILD / "agentrt", "explain", container]).ok().partition("Denied:")[2]
    assert "/tmp/late" in denied and "workbench" in denied and len(denied.strip().splitlines()) == 1


@pytest.fixture
def make_default(docker):
    """The classic builder has no flag for the runtime."""
    settings = json.loads(docker.config.read_text())

    def choose(runtime):
        docker.config.write_text(json.dumps({**settings, "default-runtime": runtime}))
        os.kill(int(Path("/run/docker.pid").read_text()), signal.SIGHUP)
        wait_for(lambda: docker("info", "--format={{.DefaultRuntime}}").ok() == runtime, "dockerd to reload")
    yield choose
    choose("runc")


def test_a_build_does_not_lose_files_silently(docker, make_default, tmp):
    def build():
        return docker("build", "--no-cache", "--force-rm", tmp, env={**os.environ, "DOCKER_BUILDKIT": "0"})

    (tmp / "Dockerfile").write_text(f"FROM {IMAGE}\nRUN touch /tmp/made\n")
    for runtime in ("agentrt", "agentrt-dev"):
        make_default(runtime)
        result = build()
        assert result.code != 0 and "refused by policy [root]" in result.err and "workbench" in result.err, result
    step = result.out.partition("Running in ")[2].split()[0]
    suggested = json.loads(command.run([lane.BUILD / "agentrt", "policy", "suggest", step]).ok())
    assert suggested["profiles"]["suggested"]["extends"] == "workbench"
    assert docker.sh("echo ran", "--runtime=agentrt-dev", "--log-driver=none", "--no-healthcheck") == "ran"
