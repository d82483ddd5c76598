"""A module under Docker, from an image that holds nothing else."""
import shutil
import subprocess

import pytest

from harness.docker import Docker
from harness.engine import pack_rootfs
from harness.policy import write_policy


@pytest.fixture
def tier_name():
    return "wasm"


@pytest.fixture(scope="module")
def docker(session_tmp, rootfs_template):
    (session_tmp / "wasm-docker").mkdir()
    engine = Docker(session_tmp / "wasm-docker")
    try:
        engine.start(rootfs_template)
        yield engine
    finally:
        engine.stop()


def test_run_exec_and_stop(docker, tier, tmp):
    write_policy(docker.custom, {"profiles": {"default": tier.keys}})
    (tmp / "image").mkdir()
    shutil.copyfile(tier.program, tmp / "image/app.wasm")
    (tmp / "image/data").write_text("from the image")
    docker("import", pack_rootfs(tmp / "image", tmp / "image.tar"), "module").ok()
    with docker.spawn("run", "--name=module", "--runtime=agentrt-custom", "--env=NAME=value", "module", "/app.wasm",
                      "read", "/data", "wait", "ready", stdout=subprocess.PIPE, text=True) as running:
        try:
            assert [running.stdout.readline() for _ in range(2)] == ["from the image\n", "ready\n"]
            result = docker("exec", "module", "/app.wasm", "env", "NAME", "exit", 3)
            assert (result.code, result.out) == (3, "value\n"), result
            docker("stop", "module").ok()
            assert running.wait() == 128 + 15
        finally:
            docker.remove_containers()
