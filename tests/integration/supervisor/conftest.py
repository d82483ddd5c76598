import socket
import subprocess

import pytest

from harness.policy import write_policy
from harness.watch import FOR_FILES, FOR_PROGRAMS, skip_if_the_host_lacks


@pytest.fixture
def log(tmp):
    return tmp / "log/audit.jsonl"


@pytest.fixture
def configure(agentrt, tmp, log):
    """Sets the default profile's keys, and with `audit` those of the log."""
    def write(audit={}, **profile):
        policy = {"audit": {"path": str(log), **audit}, "profiles": {"default": profile}}
        agentrt.flags = ["--policy", write_policy(tmp, policy)]
    return write


@pytest.fixture(autouse=True)
def own_log(configure):
    configure()


@pytest.fixture
def listen(tmp):
    made = []

    def bind(name, kind):
        made.append(socket.socket(socket.AF_UNIX, kind))
        made[-1].bind(str(tmp / name))
        made[-1].settimeout(10)
        return made[-1]
    yield bind
    for each in made:
        each.close()


@pytest.fixture
def fill_disk(log, host_mount):
    log.parent.mkdir()
    host_mount("-t", "tmpfs", "-o", "size=8k", "tmpfs", log.parent)

    def fill():
        subprocess.call(["dd", "if=/dev/zero", f"of={log.parent}/filler", "bs=1k"], stderr=subprocess.DEVNULL)
        return log.parent / "filler"
    return fill


@pytest.fixture
def watch(agentrt, bundle, configure):
    """A profile that watches programs, and a function that sets it again with other keys."""
    def write(programs=True, **profile):
        configure(watch={"programs": programs}, **profile)
    write()
    for refusal in agentrt.explain(bundle)["refusals"]:
        skip_if_the_host_lacks(refusal["message"], FOR_PROGRAMS)
    return write


@pytest.fixture
def work(agentrt, bundle, configure, tmp):
    """A directory that the bundle has at /work, under a profile that watches programs and files."""
    folder = tmp / "work"
    folder.mkdir()
    folder.chmod(0o777)
    configure(watch={"programs": True, "files": True})
    for refusal in agentrt.explain(bundle.bind(folder, "/work"))["refusals"]:
        skip_if_the_host_lacks(refusal["message"], FOR_FILES)
    return folder
