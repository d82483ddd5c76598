"""What the gate and agentrt-proxy cost. Each figure is taken in turn with and without them."""
import contextlib
import os
import re
import resource
import socket
import statistics
import time
from pathlib import Path

from harness import lane, procfs
from harness.bundle import Bundle
from harness.hosts import Hosts
from harness.network import WEB, Pod
from harness.policy import write_policy
from harness.rootfs import make_rootfs
from harness.runtime import Runtime

BULK_PORT, BRIEF_PORT, HOLDING_PORT = 9001, 9002, 9003
BULK_BYTES = 512 << 20
ROUNDS = 9


def serve(hosts, port, answer):
    """In a process of its own, so that it shares no interpreter lock with the client."""
    listener = hosts.world.socket(WEB)
    listener.bind((WEB, port))
    listener.listen(4096)
    if os.fork() == 0:
        while True:
            answer(listener.accept()[0])


def send_bulk(peer):
    with peer:
        block = bytes(1 << 20)
        for _ in range(BULK_BYTES // len(block)):
            peer.sendall(block)


def greet(peer):
    with peer:
        peer.send(b"x")


def throughput(pod, address):
    buffer = bytearray(1 << 20)
    with pod.connect(address, BULK_PORT) as connection:
        started = time.perf_counter()
        assert sum(iter(lambda: connection.recv_into(buffer), 0)) == BULK_BYTES
        return BULK_BYTES / (time.perf_counter() - started) / 1e9


def first_byte(pod, address):
    times = []
    for _ in range(200):
        with pod.socket(address) as connection:
            started = time.perf_counter()
            connection.connect((address, BRIEF_PORT))
            assert connection.recv(1)
            times.append(time.perf_counter() - started)
    return statistics.median(times) * 1000


def compare(title, take, ways):
    medians = dict(zip(ways, map(statistics.median, zip(*([take(*way) for way in ways.values()]
                                                          for _ in range(ROUNDS))))))
    without = medians.pop("direct")
    print(f"{title}: {without:.3f} direct")
    for name, through in medians.items():
        print(f"  {through:.3f} through {name}; ratio {through / without:.2f}, difference {through - without:+.3f}")


def proxy_memory():
    statuses = [Path(f"/proc/{pid}/status").read_text() for pid in procfs.live_pids()]
    return sum(int(re.search(r"VmRSS:\s*(\d+)", status)[1]) for status in statuses
               if re.match(r"Name:\sagentrt-proxy", status)) / 1024


def gate_step(runtime, bundle):
    """All of the step, although init mounts meanwhile."""
    report = runtime("--debug", "run", "--bundle", bundle.save(), bundle.id).err
    return float(re.search(r"([\d.]+) ms +attach network", report)[1])


def main():
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    folder = Path(lane.SCRATCH)
    template, runtime = make_rootfs(folder / "rootfs"), Runtime(lane.BUILD / "agentrt", folder)
    closed = Bundle(folder, template)
    step = statistics.median(gate_step(runtime, closed) for _ in range(100))
    print(f"closed gate, its step of create (ms): {step:.3f}")

    hosts, direct, guarded, held = Hosts(folder), Pod(), Pod(), []
    hosts.ttl = 60
    serve(hosts, BULK_PORT, send_bulk)
    serve(hosts, BRIEF_PORT, greet)
    serve(hosts, HOLDING_PORT, lambda peer: (peer.send(b"x"), held.append(peer)))
    policy = write_policy(folder, {"profiles": {"default": {"network": {"allow": ["web.example.com:*"]}}}})
    ways, runtimes = {"direct": (direct, WEB)}, {"the proxy": (runtime, guarded)}
    if (released := lane.BUILD / "released/programs/agentrt").exists():
        (folder / "released").mkdir()
        runtimes["the last release's"] = Runtime(released, folder / "released"), Pod()
    for name, (program, pod) in runtimes.items():
        program.flags = ["--policy", policy]
        bundle = Bundle(folder, template).namespace("network", pod.path)
        program.launch(bundle.bind(hosts.resolv_conf, "/etc/resolv.conf"))
        ways[name] = pod, pod.resolve("web.example.com")

    compare("download (GB/s)", throughput, ways)
    compare("connect to first byte (ms)", first_byte, ways)
    with contextlib.ExitStack() as stack:
        connections = [stack.enter_context(guarded.connect(WEB, HOLDING_PORT)) for _ in range(1000)]
        assert all(connection.recv(1, socket.MSG_WAITALL) for connection in connections)
        print(f"resident memory with 1,000 connections (MiB): {proxy_memory():.1f}")
    for program, _ in runtimes.values():
        program.close()


main()
