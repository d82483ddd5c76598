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


def measure(name, title, unit):
    def register(take):
        MEASURES[name] = Measure(title, unit, take)
        return take
    return register


def milliseconds(contender, *args):
    """The wall time of one runtime command, which must succeed."""
    argv = contender.runtime.argv(*args)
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
