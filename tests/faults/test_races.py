"""Verbs at the same moment, and many containers."""
import copy
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import command
from harness.bundle import Bundle
from harness.wait import settles

THOROUGH = bool(os.environ.get("TEST_THOROUGH"))


def test_twenty_creates_have_one_winner(subject, tmp):
    argv = subject.runtime.argv(*subject.verbs["create"])
    with ThreadPoolExecutor(20) as pool:
        results = list(pool.map(lambda index: command.run_detaching(argv, tmp / f"{index}.out"), range(20)))
    assert sorted(result.code for result in results) == [0] + [1] * 19
    assert all("already exists" in result.err for result in results if result.code), results
    assert subject.do("start")[0] == 0
    subject.remove()


@pytest.mark.slow
def test_kill_delete_exec_and_update(subject):
    verbs = [["kill", subject.id, "KILL"], ["delete", "--force", subject.id], ["exec", subject.id, "sleep", "1000"],
             ["update", "--pids-limit", "50", subject.id], ["pause", subject.id], ["state", subject.id]]

    def after_a_moment(verb):
        time.sleep(random.random() * 0.01)
        return subject.runtime(*verb)

    for _ in range(200 if THOROUGH else 20):
        subject.prepare_for("delete")
        with ThreadPoolExecutor(2 * len(verbs)) as pool:
            for verb, result in zip(2 * verbs, pool.map(after_a_moment, 2 * verbs)):
                assert result.code == 0 or (result.code > 0 and verb[0] != "delete"), (verb, result)
        subject.assert_gone()


def kernel_memory():
    """In KiB, of the lane, which is charged for what its containers leave in the kernel."""
    own = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    if "memory" in own:
        return int(Path(f"/sys/fs/cgroup/memory{own['memory']}/memory.kmem.usage_in_bytes").read_text()) >> 10
    stat = Path(f"/sys/fs/cgroup{own['']}/memory.stat").read_text().split()
    return int(stat[stat.index("slab_unreclaimable") + 1]) >> 10


@pytest.mark.slow
def test_many_containers_leave_everything_flat(subject, tmp):
    """Descriptors belong to processes, so with none left, none has leaked."""
    def run(_):
        bundle = Bundle(tmp)
        bundle.config = copy.deepcopy(subject.bundle.config)
        bundle.set("root.path", str(subject.bundle.rootfs)).set("linux.cgroupsPath", bundle.cgroup).command("true")
        subject.runtime.run(bundle).ok()
        (bundle.path / "config.json").unlink()
        bundle.path.rmdir()

    def batch(count):
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(run, range(count)))
        subject.assert_gone()

    batch(16)
    before, count = kernel_memory(), 2000 if THOROUGH else 160
    batch(count)
    # A network namespace alone takes over 100 KiB.
    assert settles(lambda: kernel_memory() - before < 20 * count), kernel_memory() - before
    print(f"{count} containers; kernel memory grew by {kernel_memory() - before} KiB")
