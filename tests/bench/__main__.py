"""Takes each measure from each contender in turn, so that all meet the same machine noise."""
import argparse
import contextlib
import json
import math
import os
import platform
import random
import statistics
import sys
from pathlib import Path

from harness import cgroups, lane

from . import broker, docker, growth, guest, mcp, session, sockets, supervisor, watch, work
from .contenders import find_contenders
from .measures import MEASURES

WARM_UP_ROUNDS = 5
# These take their own samples, and give figures by name.
STUDIES = {"supervisor": supervisor, "docker": docker, "growth": growth, "session": session, "mcp": mcp,
           "watch": watch, "work": work, "sockets": sockets, "broker": broker}
NAMES = [*MEASURES, *STUDIES]
# These need other isolation, which tests/bench/run gives them when they are asked for.
ON_REQUEST = ("docker", "mcp", "watch", *guest.NAMES)


def sample(measure, contenders, rounds):
    contenders = [contender for contender in contenders if contender.name in ("agentrt", *measure.peers)]
    samples = {contender.name: [] for contender in contenders}
    warm_up = math.ceil(WARM_UP_ROUNDS * measure.share)
    with contextlib.ExitStack() as settings:
        for contender in contenders:
            settings.enter_context(measure.setting(contender))
        for _ in range(warm_up + max(2, round(rounds * measure.share))):
            # Shuffled, because the kernel's deferred clean-up after one run falls on the next.
            for contender in random.sample(contenders, len(contenders)):
                samples[contender.name].append(measure.take(contender))
    return {name: values[warm_up:] for name, values in samples.items()}


def summarise(samples):
    ours = statistics.median(samples["agentrt"])
    summary = {}
    for name, values in samples.items():
        deciles = statistics.quantiles(values, n=10, method="inclusive")
        median = statistics.median(values)
        summary[name] = {"median": median, "p10": deciles[0], "p90": deciles[-1], "ratio": ours / median}
    return summary


def print_table(measure, summary, versions):
    print(f"\n{measure.title} ({measure.unit})")
    print(f"  {'':24}{'median':>9}{'p10':>9}{'p90':>9}{'agentrt/this':>14}")
    for name, row in summary.items():
        label = f"{name} {versions[name]}"
        print(f"  {label:24}{row['median']:9.2f}{row['p10']:9.2f}{row['p90']:9.2f}{row['ratio']:14.2f}")


def print_figures(name, figures):
    print(f"\n{name}")
    for label, value in figures.items():
        if isinstance(value, dict):
            print(f"  {label:38}", "; ".join(f"{part} {figure:.2f}" for part, figure in value.items()))
        else:
            print(f"  {label:36}{round(value, 2):>9}")


def main():
    parser = argparse.ArgumentParser(prog="tests/bench/run")
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("measures", nargs="*", metavar="MEASURE",
                        help=f"of {', '.join(NAMES)}; default all but {', '.join(ON_REQUEST)}")
    options = parser.parse_args()
    if options.rounds < 2 or not set(options.measures) <= set(NAMES):
        parser.error(f"needs two rounds or more, and measures from: {', '.join(NAMES)}")

    contenders = find_contenders(Path(lane.SCRATCH))
    if "TEST_GUEST" in os.environ:
        guest.load_into_memory(contenders)
    versions = {contender.name: contender.version for contender in contenders}
    host = (f"Linux {platform.release()}, {platform.machine()}, {os.cpu_count()} CPUs, "
            f"cgroup v{2 if cgroups.UNIFIED else 1}")
    report = {"host": host, "rounds": options.rounds, "versions": versions, "results": {}}
    if not options.json:
        print(f"{host}; {options.rounds} rounds")
    for name in options.measures or [name for name in NAMES if name not in ON_REQUEST]:
        if name in MEASURES:
            report["results"][name] = summarise(sample(MEASURES[name], contenders, options.rounds))
            if not options.json:
                print_table(MEASURES[name], report["results"][name], versions)
        else:
            report[name] = STUDIES[name].take(contenders[0], options.rounds)
            if not options.json:
                print_figures(name, report[name])
        sys.stdout.flush()
    if options.json:
        print(json.dumps(report))


main()
