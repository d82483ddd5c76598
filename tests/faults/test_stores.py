"""Sessions, snapshots, images and held changes, when the disk is full or the command is killed at any point.

Nothing that was stored is lost, the command works when it is given again, and all can be removed.
"""
import itertools
import json
import os
import shutil
from pathlib import Path

import pytest

from harness import lane
from harness.layouts import Layout, entry, layer, symlink
from harness.runtime import Runtime

STORE = Path("/var/lib/agentrt")  # the lane's own
USER = 54321
FILL = "echo home >~/file; ln ~/file ~/link; echo work >file"


class Stores:
    def __init__(self, tmp, template):
        self.runtime = Runtime(lane.BUILD / "faulty-agentrt", tmp)
        self.workspace = tmp / "project"
        for folder in self.workspace, self.workspace / ".vscode":
            folder.mkdir()
            os.chown(folder, USER, USER)
        self.review = ["--session", "s", "--workspace", self.workspace, "--review"]
        layout = Layout(tmp / "layout")
        shell = layer(entry("bin/sh", (template / "bin/busybox").read_bytes(), mode=0o755), symlink("bin/true", "sh"))
        self.image = shutil.make_archive(tmp / "image", "tar", layout.index(one=layout.image(shell)))
        self.fault = self.was_hit = None

    def __call__(self, *args):
        return self.runtime("sandbox", *args)

    def sh(self, script, *flags):
        return self(*flags, "--", "sh", "-ec", script).ok().split()

    def names(self, *flags):
        return [row.get("id") or row["name"] for row in json.loads(self("list", "--json", *flags).ok())]

    def faulty(self, *args):
        """Returns whether the command succeeded."""
        result = self.runtime("sandbox", *args, env={**os.environ, "TEST_FAULT": f"{self.fault} {STORE}"})
        self.was_hit = "<fault>" in result.err
        assert result.code == 0 or self.was_hit, result
        assert result.code == 0 or self.fault.startswith("cut") or "no space left" in result.err.lower(), result
        return result.code == 0

    def clear(self):
        for name in self.names():
            self("remove", name).ok()
        for name in self.names("--snapshots"):
            self("remove", "--snapshot", name).ok()
        self("discard", self.workspace)
        self("prune").ok()
        assert [path for path in STORE.glob("sessions/**/*") if not path.is_dir()] == []
        assert list(STORE.glob("sessions/.*/*/*")) + list(STORE.glob("workspaces/*/*")) == []
        assert not self.runtime.leftovers()
        shutil.rmtree(STORE / "sessions", ignore_errors=True)


def first_start(stores):
    stores.faulty(*stores.review, "--", "true")
    assert stores.sh(f"{FILL}; cat ~/link file", *stores.review) == ["home", "work"]


def later_start(stores):
    stores.sh(FILL, *stores.review)
    stores.faulty(*stores.review, "--env", "NEW=1", "--", "true")
    assert stores.sh("cat ~/link file", "--session", "s") == ["home", "work"]


def snapshot(stores):
    stores.sh(FILL, *stores.review, "--keep")
    if not stores.faulty("snapshot", "s", "one") and not stores.names("--snapshots"):
        assert stores.fault.startswith("cut") or list(STORE.glob("sessions/.snapshots/files/*")) == []
        stores("snapshot", "s", "one").ok()
    for flags in ["--from", "one"], ["--session", "s"]:
        assert stores.sh("cat ~/link file", *flags) == ["home", "work"]


def start_from_snapshot(stores):
    stores.sh(FILL, *stores.review)
    stores("snapshot", "s", "one").ok()
    stores.faulty("--session", "t", "--from", "one", "--", "true")
    assert stores.sh("cat ~/link file", "--session", "t", "--from", "one") == ["home", "work"]


def rollback(stores):
    stores.sh(FILL, *stores.review)
    stores("snapshot", "s", "one").ok()
    stores.sh("echo new | tee ~/link >file", "--session", "s")
    outcomes = [["home", "work"]] + ([] if stores.faulty("rollback", "s", "one") else [["new", "new"]])
    assert stores.sh("cat ~/link file", "--session", "s") in outcomes


def removal(stores):
    stores.sh(FILL, *stores.review)
    stores.faulty("remove", "s")
    assert not stores.names() or stores.sh("cat ~/link file", "--session", "s") == ["home", "work"]


def image_import(stores):
    stores.faulty("--image", stores.image, "--", "true")
    assert stores.sh("echo ran", "--image", stores.image) == ["ran"]


def pruning(stores):
    stores.sh("true", "--image", stores.image)
    stores.faulty("prune")
    assert stores.sh("echo ran", "--image", stores.image) == ["ran"]


def holding(stores):
    stores.faulty("--workspace", stores.workspace, "--", "touch", ".vscode/first")
    stores.sh("touch .vscode/second", "--workspace", stores.workspace)
    assert ".vscode/second" in stores("diff", stores.workspace).ok()


def discarding(stores):
    stores.sh("touch .vscode/first .vscode/other", "--workspace", stores.workspace)
    stores.faulty("discard", stores.workspace)
    stores.sh("touch .vscode/second", "--workspace", stores.workspace)
    listed = stores("diff", stores.workspace).ok()
    assert ".vscode/second" in listed and (".vscode/first" in listed) == (".vscode/other" in listed)


@pytest.fixture
def stores(tmp, rootfs_template):
    made = Stores(tmp, rootfs_template)
    yield made
    made.clear()


CASES = [first_start, later_start, snapshot, start_from_snapshot, rollback, removal, image_import, pruning, holding,
         discarding]
IN_CI = [(first_start, "cut"), (holding, "full"), (discarding, "cut")]
thorough = pytest.mark.skipif(not os.environ.get("TEST_THOROUGH"), reason="slow; run: TEST_THOROUGH=1 tests/run faults")


@pytest.mark.slow
@pytest.mark.parametrize("case, kind", IN_CI + [
    pytest.param(*pair, marks=thorough) for pair in itertools.product(CASES, ["full", "cut"]) if pair not in IN_CI])
def test_at_every_change(stores, case, kind):
    for number in itertools.count(1):
        stores.fault = f"{kind} {number}"
        print(stores.fault)
        case(stores)
        stores.clear()
        if not stores.was_hit:
            break
    assert number > 1


@pytest.mark.parametrize("name, args", [
    ("s/session.json", ["--session", "s", "--", "true"]), ("s/files/review/review.json", ["diff", "s"]),
    ("s/files/review/bases", ["diff", "s"]), (".snapshots/files/*/snapshot.json", ["--from", "one", "--", "true"]),
    (".images/files/*/image.json", ["--session", "s", "--", "true"])])
def test_a_fifo_in_place_of_a_record_hangs_nothing(stores, name, args):
    stores.sh("echo >file", *stores.review, "--image", stores.image)
    stores("snapshot", "s", "one").ok()
    [file] = STORE.glob(f"sessions/{name}")
    file.unlink()
    os.mkfifo(file)
    stores(*args).error(file.name, "is a pipe")
