"""The floor looks for sockets that listen below each bound directory. That must not cost much on a busy host."""
import contextlib
import random
import resource
import socket
import statistics
import tempfile
from pathlib import Path

from harness import lane

from .measures import milliseconds

SOCKETS, DIRECTORIES, RUNS = 1000, 10, 5


@contextlib.contextmanager
def listening(top):
    """Named and spread like those of containerd's shims."""
    with contextlib.ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir=top)))
        for number in range(SOCKETS):
            path = folder / f"{number % DIRECTORIES}/s/{number:064x}"
            path.parent.mkdir(parents=True, exist_ok=True)
            server = cleanup.enter_context(socket.socket(socket.AF_UNIX))
            server.bind(str(path))
            server.listen()
        yield


def processor_milliseconds(contender, bundle):
    """In the kernel too."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    milliseconds(contender, "run", "--bundle", bundle.path, bundle.id)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime) * 1000


def take(contender, rounds):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    bundle = contender.variant()
    (bundle.path / "bound").mkdir()
    bundle.bind(bundle.path / "bound", "/workspace").save()
    scenes = {"no sockets": contextlib.nullcontext,
              "on another file system": lambda: listening("/run"),
              "on the bind's file system": lambda: listening(lane.SCRATCH)}
    samples = {name: [] for name in scenes}
    for _ in range(max(2, rounds // 10)):
        for name in random.sample(list(scenes), len(scenes)):
            with scenes[name]():
                samples[name] += [processor_milliseconds(contender, bundle) for _ in range(RUNS)]
    alone = statistics.median(samples.pop("no sockets"))
    return {"a run with a directory bound": {"CPU ms": alone},
            f"to that, beside {SOCKETS:,} listening": {name: statistics.median(values) / alone
                                                       for name, values in samples.items()}}
