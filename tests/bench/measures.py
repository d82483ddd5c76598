"""What is measured. To add a measure, decorate a function that takes one sample from a contender."""
import contextlib
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Callable

from harness import command

MEASURES = {}


@dataclass
class Measure:
    title: str
    unit: str
    take: Callable
    peers: tuple
    share: float  # of the rounds, for a slow one
    setting: Callable  # a context around all of one contender's samples


def measure(name, title, unit, peers=("released", "runc", "crun", "Debian's crun"), share=1.0,
            setting=contextlib.nullcontext):
    def register(take):
        MEASURES[name] = Measure(title, unit, take, peers, share, setting)
        return take
    return register


def milliseconds(contender, *args):
    return milliseconds_of(contender.runtime.argv(*args))


def milliseconds_of(argv):
    """The wall time of one command, which must succeed."""
    quiet = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in (0, 1)]
    environment = dict(os.environ)
    started = time.perf_counter()
    _, status = os.waitpid(os.posix_spawn(argv[0], argv, environment, file_actions=quiet), 0)
    elapsed = time.perf_counter() - started
    if status != 0:
        raise SystemExit(f"failed: {' '.join(argv)}")
    return elapsed * 1000


@measure("run", "run of /bin/true", "ms")
def run(contender):
    return milliseconds(contender, "run", "--bundle", contender.bundle.path, contender.bundle.id)


@measure("idle", "the same after 100 ms of idleness", "ms")
def idle(contender):
    time.sleep(0.1)
    return run(contender)


@measure("first", "the same with an empty state root, and so with no cache", "ms", share=0.3)
def first(contender):
    shutil.rmtree(contender.runtime.root, ignore_errors=True)
    return run(contender)


@measure("lifecycle", "create, start and delete --force, as an engine calls them", "ms")
def lifecycle(contender):
    bundle = contender.bundle
    return (milliseconds(contender, "create", "--bundle", bundle.path, bundle.id)
            + milliseconds(contender, "start", bundle.id)
            + milliseconds(contender, "delete", "--force", bundle.id))


@contextlib.contextmanager
def sleepers(contender, count=1, workspace=None):
    bundles = [contender.variant().command("sleep", "9999") for _ in range(count)]
    for bundle in bundles if workspace else ():
        bundle.bind(workspace, "/workspace")
    contender.sleeper = bundles[0].id
    try:
        for bundle in bundles:
            milliseconds(contender, "run", "--detach", "--bundle", bundle.save(), bundle.id)
        yield
    finally:
        for bundle in bundles:
            contender.runtime("delete", "--force", bundle.id)


@measure("exec", "exec of /bin/true", "ms", setting=sleepers)
def execute(contender):
    return milliseconds(contender, "exec", contender.sleeper, "/bin/true")


@measure("burst", "200 runs, 16 at a time", "each second", share=0.05)
def burst(contender):
    commands = [contender.runtime.argv("run", "--bundle", bundle.save(), bundle.id)
                for bundle in (contender.variant() for _ in range(200))]
    started = time.perf_counter()
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(milliseconds_of, commands))
    return len(commands) / (time.perf_counter() - started)


@measure("memory", "peak resident memory of a run", "MiB", share=0.2)
def memory(contender):
    # A child's peak starts as its parent's size, so the parent must be small.
    argv = contender.runtime.argv("run", "--bundle", contender.bundle.path, contender.bundle.id)
    return int(command.run(["/usr/bin/time", "-f", "%M", *argv]).err.split()[-1]) / 1024


@measure("floor", "the lowest memory limit that a run survives, in steps of a half", "MiB", share=0.03)
def floor(contender):
    for limit in range(1 << 19, 32 << 20, 1 << 19):
        bundle = contender.variant().set("linux.resources.memory", {"limit": limit, "swap": limit})
        if contender.runtime.run(bundle).code == 0:
            return limit / (1 << 20)
        contender.runtime("delete", "--force", bundle.id)
    raise SystemExit(f"{contender.name} starts nothing in 32 MiB")


@measure("calls", "two million allowed system calls; the peers have Docker's filter alone", "ms", share=0.2)
def calls(contender):
    bundle = contender.variant().shell("time -p dd if=/dev/zero of=/dev/null bs=1 count=1000000")
    return float(contender.runtime.run(bundle).err.split("real")[1].split()[0]) * 1000


def bubblewrap_true(program, namespaces=("all",)):
    view = [word for path in ("/usr", "/bin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.cache",
                              "/etc/ssl/certs") for word in ("--ro-bind-try", path, path)]
    return [str(program), *(f"--unshare-{name}" for name in namespaces), "--die-with-parent", "--new-session",
            *view, "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "true"]


@measure("sandbox", "true in a sandbox over the host's programs", "ms", peers=("released", "bubblewrap"))
def sandbox(contender):
    if contender.name != "bubblewrap":
        return milliseconds(contender, "sandbox", "--", "true")
    return milliseconds_of(bubblewrap_true(contender.runtime.program))
