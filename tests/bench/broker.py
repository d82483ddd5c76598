"""What the broker costs: curl moves 1 GiB over TLS from and to nginx, directly, through the plain proxy and through
the broker, which puts a credential in and scrubs every byte that comes back."""
import contextlib
import os
import random
import shutil
import statistics
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from harness import lane
from harness.bundle import Bundle
from harness.hosts import Hosts
from harness.network import WEB, Pod, entered
from harness.policy import write_policy
from harness.rootfs import make_rootfs
from harness.runtime import Runtime
from harness.service import HOST, SECRET, write_secret
from harness.wait import wait_for
from harness.workload import CA_FILE

PORT = 8443
FILE_BYTES, REPEATS = 128 << 20, 8  # all on one connection
FILES = Path("/run/bench-nginx")  # on a tmpfs, so that no disk is measured
NGINX = """
daemon off; user root; master_process off; pid {folder}/nginx.pid; events {{}}
http {{
    access_log off;
    client_body_temp_path {files}; proxy_temp_path {files}; fastcgi_temp_path {files};
    uwsgi_temp_path {files}; scgi_temp_path {files};
    server {{
        listen {address}:{port} ssl http2;
        ssl_protocols TLSv1.3; ssl_certificate {folder}/certificate.pem; ssl_certificate_key {folder}/key.pem;
        root {files}; dav_methods PUT; client_max_body_size 0;
        if ($http_authorization != "Bearer {secret}") {{ return 401; }}
    }}
}}
"""


@dataclass
class Way:
    pod: Pod
    token: str
    roots: Path


@contextlib.contextmanager
def nginx(folder, hosts):
    config = folder / "nginx.conf"
    config.write_text(NGINX.format(folder=folder, files=FILES, address=WEB, port=PORT, secret=SECRET))
    with entered(hosts.world.path):
        server = subprocess.Popen([shutil.which("nginx") or "/usr/sbin/nginx", "-e", "stderr", "-c", config])
    try:
        wait_for((folder / "nginx.pid").exists, "nginx to listen")
        yield
    finally:
        server.terminate()
        server.wait()


def open_ways(stack, folder, hosts, program):
    template, place = make_rootfs(folder / "rootfs"), f"{HOST}:{PORT}"
    credential = {"env": "TOKEN", "file": str(write_secret(folder / "secret")), "hosts": [place]}
    profiles = {"plain proxy": {"network": {"allow": [place]}},
                "broker": {"network": {"caFile": str(hosts.certificate)}, "credentials": [credential]}}
    ways = {name: Way(stack.enter_context(contextlib.closing(Pod())), SECRET, hosts.certificate)
            for name in ("direct", *profiles)}
    for name, profile in profiles.items():
        way, home = ways[name], folder / name.replace(" ", "-")
        home.mkdir()
        runtime = stack.enter_context(contextlib.closing(Runtime(program, home)))
        runtime.flags = ["--policy", write_policy(home, {"profiles": {"default": profile}})]
        bundle = Bundle(folder, template).namespace("network", way.pod.path)
        container = runtime.launch(bundle.bind(hosts.resolv_conf, "/etc/resolv.conf"))
        if "credentials" in profile:
            way.token, way.roots = container.sh("echo $TOKEN"), home / "roots.pem"
            way.roots.write_text(container.sh(f"cat {CA_FILE}"))
    return ways


def seconds(way, version, upload):
    name, flags = ("copy", ["--upload-file", upload]) if upload else ("file", [])
    argv = ["curl", "--disable", "--silent", "--show-error", "--fail", "--noproxy", "*", f"--http{version}", *flags,
            "--cacert", way.roots, "--resolve", f"{HOST}:{PORT}:{way.pod.resolve(HOST)}", "--output", os.devnull,
            "--header", f"Authorization: Bearer {way.token}", f"https://{HOST}:{PORT}/{name}?[1-{REPEATS}]",
            "--write-out", f"%{{http_version}} %{{size_{'upload' if upload else 'download'}}}\n"]
    with entered(way.pod.path):
        started = time.perf_counter()
        report = subprocess.run(argv, stdout=subprocess.PIPE, text=True, check=True).stdout
        elapsed = time.perf_counter() - started
    assert report.splitlines() == [f"{version} {FILE_BYTES}"] * REPEATS, report
    return elapsed


def take(contender, rounds):
    folder, figures = Path(lane.SCRATCH, "broker"), {}
    with contextlib.ExitStack() as stack:
        for made in folder, FILES:
            made.mkdir()
            stack.callback(shutil.rmtree, made)
        hosts = stack.enter_context(contextlib.closing(Hosts(folder)))
        (file := FILES / "file").write_bytes(os.urandom(FILE_BYTES))
        stack.enter_context(nginx(folder, hosts))
        ways = open_ways(stack, folder, hosts, contender.runtime.program)
        for job, version, upload in (("1 GiB down", "1.1", None), ("by HTTP/2", "2", None), ("1 GiB up", "1.1", file)):
            samples = {name: [] for name in ways}
            for _ in range(max(1, rounds // 20)):
                for name in random.sample(list(ways), len(ways)):
                    samples[name].append(seconds(ways[name], version, upload))
            medians = {name: statistics.median(values) for name, values in samples.items()}
            figures |= {f"{job}, {name} (s)": median for name, median in medians.items()}
            figures[f"{job}, broker / plain proxy"] = medians["broker"] / medians["plain proxy"]
    return figures
