"""A host that has gone wrong around a container."""
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import procfs


def files_of(subject):
    return sorted(path for path in subject.folder.iterdir() if path.is_file() and not path.is_symlink())


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_text(""), lambda path: path.write_text("[{")],
                         ids=["missing", "empty", "garbled"])
def test_each_file_of_the_state_and_all_of_them(subject, damage):
    subject.prepare_for("delete")
    files = files_of(subject)
    subject.remove()
    for victims in [*([file] for file in files), files]:
        subject.prepare_for("delete")
        for file in victims:
            damage(file)
        for verb in ("state", "ps", "pause", "resume"):
            result = subject.runtime(verb, subject.id)
            assert result.code == 0 or (result.code == 1 and subject.id in result.err), (victims, verb, result)
        subject.remove(victims)


def test_the_whole_folder_is_missing(subject):
    subject.prepare_for("delete")
    subprocess.run(["umount", "--lazy", subject.folder / "copies"], check=True)
    shutil.rmtree(subject.folder)
    subject.remove()


def test_a_frozen_cgroup(subject):
    for verb in ("start", "delete"):
        subject.prepare_for(verb)
        subject.runtime("pause", subject.id).ok()
        subject.remove()


@pytest.mark.parametrize("helper", ["supervi", "timer", "proxy"])
@pytest.mark.parametrize("verb", ["start", "delete"])
def test_a_dead_helper(subject, helper, verb):
    subject.prepare_for(verb)
    (pid,) = [pid for pid in procfs.live_pids() if procfs.status_of(pid)["Name"] == f"agentrt-{helper}"]
    os.kill(pid, signal.SIGKILL)
    subject.remove()


def test_a_disk_that_fills_at_any_point(subject):
    root = subject.runtime.root
    root.mkdir()
    try:
        for pages in range(1, 200):
            subprocess.check_call(["mount", "-t", "tmpfs", "-o", f"size={pages * 4}k,mode=700", "full", root])
            code, output = subject.do("create")
            assert code == 0 or "no space left" in output, output
            assert code == 0 or not subject.folder.exists()
            assert subject.do("delete")[0] == 0 and not subject.runtime.leftovers()
            subprocess.check_call(["umount", "--lazy", root])
            subject.assert_gone(pages)
            if code == 0:
                break
    finally:
        subprocess.call(["umount", "--quiet", root])
    assert code == 0 and pages > 5
