"""What the supervisor costs. The other runtimes have none, so these figures stand alone."""
import re
import signal
import statistics
import time
from pathlib import Path

from harness import procfs, seccomp
from harness.audit import events, supervisors
from harness.bundle import Bundle
from harness.policy import write_policy
from harness.rootfs import add_probe

IDLE_SECONDS = 5
CALLS = 1000000
DISK_LIMIT = 1024  # MiB
OWN_STEPS = re.compile(r"([\d.]+) ms +(?:start supervisor|watch init|end supervisor)")


def idle(runtime, bundle):
    container = runtime.launch(bundle)
    pid = supervisors(bundle.id)["supervisor"]
    time.sleep(0.5)
    before = int(procfs.status_of(pid)["voluntary_ctxt_switches"])
    time.sleep(IDLE_SECONDS)
    wake_ups = int(procfs.status_of(pid)["voluntary_ctxt_switches"]) - before
    memory = procfs.parse_status(Path(f"/proc/{pid}/smaps_rollup").read_text())
    cpu = int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e6
    container.delete("--force").ok()
    # The rest is the program's file, which counts as private only while no other supervisor maps it.
    own, dirty, clean = (int(memory[key].split()[0]) for key in ("Anonymous", "Private_Dirty", "Private_Clean"))
    return {"its own memory when idle (KiB)": own, "text that supervisors share (KiB)": dirty + clean - own,
            f"wake-ups in {IDLE_SECONDS} s": wake_ups, "its CPU time until idle (ms)": cpu}


def time_in_run(runtime, bundle, rounds):
    """The steps in which the runtime starts it and waits for it, as --debug times them."""
    samples = []
    for _ in range(rounds):
        steps = OWN_STEPS.findall(runtime("--debug", "run", "--bundle", bundle.path, bundle.id).err)
        assert len(steps) == 3, steps
        samples.append(sum(map(float, steps)))
    return {"its steps in run, median (ms)": statistics.median(samples)}


def flood(runtime, bundle):
    bundle.command("probe", "repeat", CALLS, seccomp.number("keyctl")).save()
    started = time.perf_counter()
    runtime.spawn("run", "--bundle", bundle.path, bundle.id).communicate()
    seconds = time.perf_counter() - started
    lines = events(runtime, bundle.id, "syscall.denied")
    return {f"{CALLS} denied calls (s)": seconds, "calls in the log": sum(line["count"] for line in lines),
            "lines for them": len(lines)}


def overshoot(runtime, bundle):
    """Under a watched limit on the disk, with one writer that goes as fast as it can."""
    runtime.flags = ["--policy", write_policy(bundle.path, {"profiles": {"default": {
        "root": "as-asked", "limits": {"disk": f"{DISK_LIMIT}MiB"}}}})]
    (bundle.rootfs / "data").mkdir()
    (bundle.rootfs / "data").chmod(0o777)
    bundle.set("root.readonly", False)
    bundle.command("dd", "if=/dev/zero", "of=/data/file", "bs=1M", f"count={8 * DISK_LIMIT}")
    samples = []
    for _ in range(5):
        assert runtime.run(bundle).code == 128 + signal.SIGKILL
        samples.append((bundle.rootfs / "data/file").stat().st_size / (1 << 20) - DISK_LIMIT)
        (bundle.rootfs / "data/file").unlink()
    runtime.flags = []
    return {"over a disk limit, median (MiB)": statistics.median(samples), "and at most (MiB)": max(samples)}


def take(contender, rounds):
    runtime, own = contender.runtime, contender.bundle
    idler, flooder, writer = (Bundle(own.path.parent, own.rootfs) for _ in range(3))
    add_probe(flooder.rootfs)
    return {**idle(runtime, idler), **time_in_run(runtime, own, rounds), **flood(runtime, flooder),
            **overshoot(runtime, writer)}
