"""How long `run` takes in each isolation tier, for the program of the tier tests with nothing to do."""
import statistics
from pathlib import Path

import pytest

from harness import lane
from harness.bundle import Bundle
from harness.policy import use_profile
from harness.rootfs import make_rootfs
from harness.runtime import Runtime
from tiers.conftest import NAMES, Tier

from .measures import milliseconds_of

ROUNDS = 15


def median_run(name, folder, template):
    tier = Tier(name, folder / name)
    runtime = use_profile(Runtime(lane.BUILD / "agentrt", Path("/run")), folder, **tier.keys)
    bundle = Bundle(folder, template).command("job")
    (bundle.rootfs / "bin/job").hardlink_to(tier.program)
    argv = runtime.argv("run", "--bundle", bundle.save(), bundle.id)
    milliseconds_of(argv)
    return statistics.median(milliseconds_of(argv) for _ in range(ROUNDS))


def main():
    folder = Path(lane.SCRATCH)
    template = make_rootfs(folder / "rootfs")
    print(f"run, median of {ROUNDS} (ms)")
    for name in NAMES:
        try:
            print(f"  {name:12}{median_run(name, folder, template):9.0f}", flush=True)
        except pytest.skip.Exception as reason:
            print(f"  {name:12}left out: {reason}")


main()
