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


def test_a_symlink_to_a_file_that_is_yet_to_come_stays_one(setup, config, tmp):
    config.symlink_to("managed")
    setup("install", "docker").ok()
    assert config.is_symlink() and "agentrt" in (tmp / "managed").read_text()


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


def test_docker_keeps_the_rest_of_its_file(setup, config):
    own = {"debug": True, "runtimes": {"other": {"path": "/opt/other"}}, "dns": ["192.0.2.53"]}
    config.write_text(json.dumps(own))
    config.chmod(0o600)
    setup("install", "docker").ok()
    installed = json.loads(config.read_text())
    assert list(installed) == list(own) and {"other", "agentrt", "agentrt-strict"} <= set(installed["runtimes"])
    setup("uninstall", "docker").ok()
    assert json.loads(config.read_text()) == own
    assert config.stat().st_mode & 0o777 == 0o600


def test_docker_keeps_its_default_runtime(setup, config):
    setup("install", "docker").ok()
    config.write_text(before := json.dumps({**json.loads(config.read_text()), "default-runtime": "agentrt"}))
    setup("uninstall", "docker").error("default-runtime, agentrt")
    assert config.read_text() == before


@pytest.mark.parametrize("engine, text, phrase", [
    ("docker", '{"debug": ', "invalid JSON"),
    ("docker", '{"runtimes": []}', "expected an object"),
    ("docker", "{}\0{}", "not a text file"),
    ("podman", "[engine]\n", "not agentrt's"),
    ("podman", "# END agentrt\n", "not one pair"),
    ("containerd", "version = 1\n", "expected version 2"),
])
def test_a_file_that_is_not_understood_stays(setup, config, mock_containerd, engine, text, phrase):
    config.write_text(text)
    setup("install", engine).error(str(config), phrase)
    assert config.read_text() == text


def test_a_file_that_containerd_would_reject_is_not_put_in_place(setup, config, mock_containerd, tmp):
    (tmp / "containerd").write_text('#!/bin/sh\n! grep -q agentrt "$2" && cat "$2"\n')
    config.write_text("version = 2\n")
    setup("install", "containerd").error("with agentrt's block")
    assert config.read_text() == "version = 2\n"
    assert sorted(os.listdir(tmp)) == ["config", "containerd"]


def test_a_dry_run_prints_what_would_be_written(setup, config, tmp):
    shown = setup("install", "podman", "--dry-run").ok()
    assert os.listdir(tmp) == []
    setup("install", "podman").ok()
    assert config.read_text().strip() == shown


def test_podman_leaves_nothing(setup, tmp):
    setup("install", "podman").ok()
    setup("uninstall", "podman").ok()
    assert os.listdir(tmp) == []


def test_a_policy_is_not_silently_ignored(setup, config, tmp):
    setup("--policy", write_policy(tmp, {}), "install", "podman").error("cannot pass --policy")
    assert not config.exists()


def test_the_engine_gets_an_absolute_path_to_the_policy(setup, config, tmp):
    policy = write_policy(tmp, {})
    setup("--policy", policy.name, "install", "docker", cwd=tmp).ok()
    assert json.loads(config.read_text())["runtimes"]["agentrt"]["runtimeArgs"] == ["--policy", str(policy)]


def test_a_users_engine_is_set_up_in_that_users_folder(tmp):
    result = command.run([lane.BUILD / "agentrt", "--rootless=true", "install", "docker"],
                         env={"HOME": str(tmp), "XDG_RUNTIME_DIR": str(tmp)})
    assert "systemctl --user" in result.ok()
    assert "agentrt" in json.loads((tmp / ".config/docker/daemon.json").read_text())["runtimes"]


def test_an_unknown_engine(setup):
    setup("install", "dokker").error("docker|containerd|podman", "dokker")
