import os
import shutil
from pathlib import Path

import pytest

from harness import command, lane
from harness.bundle import Bundle
from harness.leaks import LeakCheck
from harness.policy import use_profile
from harness.runtime import Runtime
from harness.service import write_secret
from harness.wait import settles

ID_RANGES = Path("/run/agentrt/.id-ranges")


class Subject:
    """One id, under a profile that takes all that a container can: an id range, a timer, a proxy, a broker,
    a workspace with a private copy, and pid files."""

    def __init__(self, folder, template):
        self.runtime = use_profile(
            Runtime(lane.BUILD / "faulty-agentrt", folder), folder, extends="dev", limits={"timeout": "10m"},
            credentials=[{"env": "TOKEN", "file": str(write_secret(folder / "secret")), "hosts": ["example.com"]}])
        (folder / "workspace/.vscode").mkdir(parents=True)
        os.chown(folder / "workspace", 1000, 1000)
        self.bundle = Bundle(folder, template).command("sleep", 1000).bind(folder / "workspace", "/workspace")
        self.pid_files = {verb: folder / f"{verb}.pid" for verb in ("create", "exec")}
        self.id = self.bundle.id
        self.folder = self.runtime.root / self.id
        self.check = LeakCheck()
        shutil.rmtree(ID_RANGES, ignore_errors=True)  # the lane's own; one leak must not fail every test
        self.verbs = {
            "create": ["create", "--pid-file", self.pid_files["create"], "--bundle", self.bundle.save(), self.id],
            "start": ["start", self.id], "exec": ["exec", "--pid-file", self.pid_files["exec"], self.id, "true"],
            "delete": ["delete", "--force", self.id]}

    def do(self, verb, fault=None, flags=()):
        """Returns the exit code, and what was printed to stderr."""
        output = self.bundle.path / "output"
        result = command.run_detaching(["env", f"TEST_FAULT={fault}", *self.runtime.argv(*flags, *self.verbs[verb])],
                                       output)
        return result.code, result.err

    def prepare_for(self, verb):
        for earlier in {"create": [], "start": ["create"]}.get(verb, ["create", "start"]):
            code, output = self.do(earlier)
            assert code == 0, output

    def leaks(self):
        ranges = [f"id range {entry}" for entry in (os.listdir(ID_RANGES) if ID_RANGES.exists() else [])]
        return self.check.find() + self.runtime.leftovers() + ranges

    def assert_gone(self, case=""):
        assert settles(lambda: not self.leaks(), timeout=lane.TIMEOUT / 4), (case, self.leaks())

    def remove(self, case=""):
        """Gate rules end with the network namespace, which only processes and mounts could hold."""
        code, output = self.do("delete")
        assert code == 0, (case, output)
        self.assert_gone(case)
        for file in self.pid_files.values():
            file.unlink(missing_ok=True)


@pytest.fixture
def subject(tmp, rootfs_template):
    """Afterwards, its id must work again."""
    made = Subject(tmp, rootfs_template)
    yield made
    try:
        made.assert_gone()
        made.prepare_for("delete")
    finally:
        made.remove()
