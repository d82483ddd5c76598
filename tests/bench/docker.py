"""`docker run` from end to end, under a private daemon."""
import os
import random
import statistics

from harness import lane
from harness.docker import Docker
from harness.engine import IMAGE

from .measures import milliseconds_of


def take(contender, rounds):
    if os.access("/proc/sys/kernel/hostname", os.W_OK):
        raise SystemExit("dockerd would change the host's settings; run this measure alone: tests/bench/run docker")
    programs = {"agentrt": lane.BUILD / "agentrt", **{name: os.environ.get(name.upper()) for name in ("crun", "runc")}}
    runtimes = {f"with-{name}": {"path": str(program)} for name, program in programs.items() if program}
    (folder := contender.bundle.path.parent / "docker").mkdir()
    docker = Docker(folder)
    samples = {name: [] for name in runtimes}
    try:
        docker.start(contender.bundle.rootfs, {"runtimes": runtimes})
        for _ in range(max(2, rounds // 3)):
            for name in random.sample(list(runtimes), len(runtimes)):
                samples[name].append(milliseconds_of([*docker.client, "run", "--rm", "--runtime", name, IMAGE, "true"]))
    finally:
        docker.stop()
    return {f"ms {name.replace('-', ' ')}": statistics.median(values) for name, values in samples.items()}
