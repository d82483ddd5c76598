"""What install and uninstall must not lose. No engine is needed; the package lane has the rest."""
import json

import pytest

from harness import command, lane
from harness.policy import write_policy

pytestmark = pytest.mark.unprivileged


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
