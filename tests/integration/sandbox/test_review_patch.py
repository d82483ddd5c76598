"""The patch of `sandbox diff` is exact, and no longer than it must be."""
import os
import random
import shutil

import pytest

from harness import command


@pytest.fixture
def changed_lines(root_sandbox, workspace, home):
    """Takes the old and new lines of each file. Returns the patch's changed lines, once it has been applied."""
    def diff(*pairs):
        (workspace / "new").mkdir()
        for number, sides in enumerate(pairs):
            for folder, lines in zip((workspace, workspace / "new"), sides):
                (folder / str(number)).write_text("".join(f"{line}\n" for line in lines))
                os.chown(folder / str(number), workspace.stat().st_uid, workspace.stat().st_gid)
        root_sandbox.sh("cp new/* .", "--workspace", workspace, "--review", home / "kept").ok()
        patch = root_sandbox("diff", home / "kept").out
        twin = shutil.copytree(workspace, home / "twin")
        command.run(["git", "apply"], input=patch, cwd=twin).ok()
        command.run(["diff", "--exclude=new", twin, workspace / "new"]).ok()
        return [line for line in patch.splitlines() if line.startswith(("+", "-")) and line[:3] not in ("+++", "---")]
    return diff


def test_edits_far_apart_in_a_long_file(changed_lines):
    old = list(range(9000))
    assert changed_lines((old, ["first", *old[1:-1], "last"])) == ["-0", "+first", "-8999", "+last"]


def test_a_file_with_too_many_edits_to_align(changed_lines):
    assert len(changed_lines((range(9000), range(9000, 18000)))) == 18000


def test_random_edits_are_as_few_as_those_of_diff(changed_lines, workspace):
    chance = random.Random(1)
    pairs = [[chance.choices("abc", k=chance.randint(1, 20)) for _ in "12"] for _ in range(100)]
    changed = changed_lines(*pairs)
    fewest = command.run(["diff", "--minimal", workspace, workspace / "new"]).out.splitlines()
    assert len(changed) == sum(line.startswith(("<", ">")) for line in fewest)
