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


def test_files_with_crlf_or_no_last_newline(root_sandbox, workspace, home):
    chance = random.Random(2)
    new = home / "new"
    new.mkdir()
    for number in range(100):
        end = chance.choice(["\n", "\r\n"])
        for folder in workspace, new:
            lines = chance.choices("abc", k=chance.randint(1, 20))
            (folder / str(number)).write_bytes((end.join(lines) + chance.choice([end, ""])).encode())
    (new / "added").write_bytes(b"a\r\n")
    twin = shutil.copytree(workspace, home / "twin")
    shutil.copytree(new, workspace / "new")
    root_sandbox.sh("cp -f new/* .", "--workspace", workspace, "--review", home / "kept").ok()
    command.run_detaching(root_sandbox.runtime.argv("sandbox", "diff", home / "kept"), home / "patch").ok()
    command.run(["git", "apply", home / "patch"], cwd=twin).ok()
    command.run(["diff", twin, new]).ok()
    assert b"With CRLF line ends: added\n" in (home / "patch").read_bytes()


@pytest.mark.parametrize("old, new, shown", [
    (["a"], ["a\r"], "+a\\x0d"), (["a\r"], ["a"], "-a\\x0d"), (["a\r"], ["a\r", "b\rc\r"], "+b\\x0dc")])
def test_any_other_carriage_return_is_spelt_out(root_sandbox, workspace, home, old, new, shown):
    for name, lines in ("file", old), ("new", new):
        (workspace / name).write_bytes("".join(f"{line}\n" for line in lines).encode())
    root_sandbox.sh("cp -f new file", "--workspace", workspace, "--review", home / "kept").ok()
    assert shown in root_sandbox("diff", home / "kept").out
