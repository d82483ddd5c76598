"""How a start grows with the host's load, and with the config's size."""
import shlex
import shutil
import statistics
import time

from harness import command

from .measures import milliseconds, run, sleepers

LIVE = 1000
SAMPLE_NANOSECONDS = 200_000
# About what Docker sends.
USUAL = {"mounts": 10, "variables": 30, "rules": 20}


def with_mounts(bundle, count):
    for index in range(count):
        bundle.bind(bundle.config["root"]["path"] + "/bin", f"/dev/shm/{index}", "ro")


def with_variables(bundle, count):
    bundle.process["env"] += [f"NAME_{index}={'x' * 40}" for index in range(count)]


def with_rules(bundle, count):
    bundle.linux["seccomp"]["syscalls"] += [
        {"names": ["personality"], "action": "SCMP_ACT_ALLOW",
         "args": [{"index": 0, "value": 1000 + index, "op": "SCMP_CMP_EQ"}]} for index in range(count)]


def by_size(contender, rounds):
    """If time is linear, each item costs as much at 10 times the usual number as at 5."""
    figures = {}
    for kind, add in (("mounts", with_mounts), ("variables", with_variables), ("rules", with_rules)):
        bundles = {factor: contender.variant() for factor in (1, 5, 10)}
        for factor, bundle in bundles.items():
            add(bundle, USUAL[kind] * factor)
        samples = [[milliseconds(contender, "run", "--bundle", bundle.save(), bundle.id)
                    for bundle in bundles.values()] for _ in range(rounds)]
        for factor, column in zip(bundles, zip(*samples)):
            figures[f"ms with {USUAL[kind] * factor} more {kind}"] = statistics.median(column)
    return figures


def processor_time(contender, rounds):
    """Of one run with all its processes, by sampling: the kernel's own ticks are too coarse."""
    if not shutil.which("perf"):
        return {}
    bundle = contender.bundle
    samples = bundle.path / "samples"
    once = shlex.join(contender.runtime.argv("run", "--bundle", bundle.path, bundle.id))
    command.run(["perf", "record", "--event=cpu-clock", f"--count={SAMPLE_NANOSECONDS}", "--no-buildid",
                 f"--output={samples}", "sh", "-ec", f"{once}\n" * rounds]).ok()
    addresses = command.run(["perf", "script", f"--input={samples}", "--fields=ip"]).ok().split()
    in_kernel = sum(int(address, 16) >> 63 for address in addresses)
    each = SAMPLE_NANOSECONDS / 1e6 / rounds
    return {"in the kernel": in_kernel * each, "outside it": (len(addresses) - in_kernel) * each}


def by_load(contender, rounds):
    runtimes = [contender, *contender.peers]

    def medians(when):
        time.sleep(3)  # for the kernel's deferred work
        columns = zip(*[[run(each) for each in runtimes] for _ in range(rounds)])
        return ({f"ms of {each.name} {when}": statistics.median(column) for each, column in zip(runtimes, columns)}
                | {f"CPU ms {where} {when}": ms for where, ms in processor_time(contender, rounds).items()})

    alone = medians("alone")
    with sleepers(contender, LIVE):
        return alone | medians(f"beside {LIVE}")


def take(contender, rounds):
    return by_size(contender, rounds) | by_load(contender, rounds)
