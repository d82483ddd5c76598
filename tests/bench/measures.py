"""What is measured. To add a measure, decorate a function that takes one sample from a contender."""
import os
import time
from dataclasses import dataclass
from typing import Callable

MEASURES = {}


@dataclass
class Measure:
    title: str
    unit: str
    take: Callable
    peers: tuple


def measure(name, title, unit, peers=("runc", "crun")):
    def register(take):
        MEASURES[name] = Measure(title, unit, take, peers)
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


@measure("lifecycle", "create, start and delete --force, as an engine calls them", "ms")
def lifecycle(contender):
    bundle = contender.bundle
    return (milliseconds(contender, "create", "--bundle", bundle.path, bundle.id)
            + milliseconds(contender, "start", bundle.id)
            + milliseconds(contender, "delete", "--force", bundle.id))


@measure("sandbox", "true in a sandbox over the host's programs", "ms", peers=("bubblewrap",))
def sandbox(contender):
    if contender.name == "agentrt":
        return milliseconds(contender, "sandbox", "--", "true")
    view = [word for path in ("/usr", "/bin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.cache",
                              "/etc/ssl/certs") for word in ("--ro-bind-try", path, path)]
    return milliseconds_of([str(contender.runtime.program), "--unshare-all", "--die-with-parent", "--new-session",
                            *view, "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "true"])
