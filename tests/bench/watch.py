"""What `watch` adds to a build of 1,000 small files, for each of which the assembler is started."""
import contextlib
import random
import shutil
import statistics
from pathlib import Path

from harness import cgroups, lane
from harness.audit import parse
from harness.policy import write_policy

from .measures import milliseconds, sleepers

FILES = 1000
NEIGHBOURS = 100
BUILD = "for file in *.s; do as -o $file.o $file || exit; done"


def cpu_milliseconds():
    """Of the whole benchmark, so of the runtime and the supervisor too."""
    return int((cgroups.v2_folder(lane.CGROUP) / "cpu.stat").read_text().split()[1]) / 1000


def policy_flags(folder, keys):
    return ["--policy", write_policy(folder, {"audit": {"path": str(folder / "log/audit.jsonl")},
                                              "profiles": {"default": {"watch": dict.fromkeys(keys, True)}}})]


def run(contender, folder, script, keys):
    workspace, log = folder / "workspace", folder / "log/audit.jsonl"
    workspace.mkdir()
    workspace.chmod(0o777)
    for number in range(FILES):
        (workspace / f"{number}.s").write_text(f".data\nvalue_{number}: .long {number}\n")
    flags = policy_flags(folder, keys)
    before = cpu_milliseconds()
    wall = milliseconds(contender, *flags, "sandbox", "--workspace", workspace, "--", "sh", "-c", script)
    cpu = cpu_milliseconds() - before
    lines = parse(log.read_text())
    programs = sum(line["event"] == "program.run" and "program" in line for line in lines)
    changes = sum(line["event"] == "file.changed" and "path" in line for line in lines)
    shutil.rmtree(workspace)
    log.unlink()
    return {"time": wall, "CPU time": cpu, "programs": programs, "changes": changes}


def compare(contender, folder, job, script, keys, pairs):
    """The difference is taken within each pair of runs, since a host's speed drifts."""
    samples = {(): [], keys: []}
    for _ in range(pairs):
        for side in random.sample(list(samples), 2):
            samples[side].append(run(contender, folder, script, side))
    figures = {f"{job}, {kind} logged": min(sample[kind] for sample in samples[keys])
               for kind in ("programs", "changes")}
    for figure in "time", "CPU time":
        plain = statistics.median(sample[figure] for sample in samples[()])
        added = statistics.median(watched[figure] - other[figure] for other, watched in zip(*samples.values()))
        figures |= {f"{job}, {figure} (ms)": plain, f"{job}, {figure} added (ms)": added}
        if script == BUILD:
            figures[f"{job}, {figure} added (%)"] = 100 * added / plain
    return figures


@contextlib.contextmanager
def neighbours(contender, folder, keys):
    """As many that are watched as that are not, each with a bind on the file system of the build."""
    (folder / "workspace").mkdir()
    with contextlib.ExitStack() as stack:
        for side in (), keys:
            contender.runtime.flags = policy_flags(folder, side)
            stack.enter_context(sleepers(contender, NEIGHBOURS, folder / "workspace"))
        contender.runtime.flags = []
        yield


def take(contender, rounds):
    folder, others = Path(lane.SCRATCH, "watch"), Path(lane.SCRATCH, "neighbours")
    folder.mkdir()
    others.mkdir()
    keys = ("programs", "files")
    run(contender, folder, "as 0.s", keys)  # warms the caches

    pairs = max(1, rounds // 10)
    figures = compare(contender, folder, "empty run", ":", keys, pairs)
    figures |= compare(contender, folder, "build", BUILD, keys, pairs)
    with neighbours(contender, others, keys):
        return figures | compare(contender, folder, f"beside {2 * NEIGHBOURS}", BUILD, keys, pairs)
