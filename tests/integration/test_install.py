"""What install and uninstall must not lose. No engine is needed; the package lane has the rest."""
import json
import os
import shutil

import pytest

from harness import command, lane
from harness.policy import write_policy

pytestmark = pytest.mark.unprivileged
CRI = 'plugins."io.containerd.grpc.v1.cri".containerd'


@pytest.fixture
def config(tmp):
    return tmp / "config"


@pytest.fixture
def setup(config):
    return lambda *words, **options: command.run([lane.BUILD / "agentrt", *words, "--config", config], **options)


def test_docker_keeps_an_earlier_policy(setup, config, tmp):
    policy = write_policy(tmp, {})
    for _ in range(2):
        setup("--policy", policy, "install", "docker").ok()
    before = config.read_text()
    setup("install", "docker").error("would lose", str(policy))
    assert config.read_text() == before


def test_docker_keeps_the_operators_arguments(setup, config):
    config.write_text(json.dumps({"runtimes": {"agentrt": {"path": "/x", "runtimeArgs": ["--profile", "strict"]}}}))
    setup("install", "docker").error("would lose", "--profile strict")


def test_the_line_after_a_block_that_was_commented_out_stays(setup, config):
    setup("install", "podman").ok()
    config.write_text("".join(f"# {line}\n" for line in config.read_text().splitlines()) + "[engine]\n")
    setup("uninstall", "podman").ok()
    assert config.read_text() == "[engine]\n"


@pytest.fixture
def mock_containerd(tmp, monkeypatch):
    (tmp / "containerd").write_text('#!/bin/sh\ncat "$2"\n')
    (tmp / "containerd").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp}:{os.environ['PATH']}")


def test_containerd_keeps_runc_beside_a_runtime_that_came_later(setup, config, mock_containerd):
    setup("install", "containerd").ok()
    config.write_text(config.read_text() + f'[{CRI}.runtimes.other]\nruntime_type = "other"\n')
    setup("install", "containerd").ok()
    assert f"[{CRI}.runtimes.runc]" in config.read_text()
    setup("uninstall", "containerd").error("default_runtime_name, runc")


def test_containerd_keeps_a_default_whose_profile_is_gone(setup, config, mock_containerd):
    config.write_text(f'version = 2\n[{CRI}]\ndefault_runtime_name = "agentrt-dev"\n')
    setup("install", "containerd").ok()
    setup("uninstall", "containerd").error("default_runtime_name, agentrt-dev")
    config.write_text(config.read_text().replace("agentrt-dev", "agentrt-gone"))
    setup("install", "containerd").error("default_runtime_name, agentrt-gone")


def test_new_folders_are_readable_whatever_the_umask(setup, tmp):
    setup("install", "podman", umask=0o077).ok()
    assert (tmp / "agentrt-profiles").stat().st_mode & 0o777 == 0o755


def test_a_profile_is_not_silently_ignored(setup, config):
    setup("--profile", "strict", "install", "docker").error("--profile")
    assert not config.exists()


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
@pytest.mark.parametrize("owner", [0, 4321])
def test_warns_of_a_program_that_others_can_replace(config, tmp, owner):
    shutil.copy(lane.BUILD / "agentrt", tmp)
    os.chown(tmp, owner, 0)
    result = command.run([tmp / "agentrt", "install", "docker", "--config", config])
    assert (result.code, f"can change {tmp}," in result.err) == (0, owner != 0)
