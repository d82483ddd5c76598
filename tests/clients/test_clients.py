"""The same clients and resolver set-ups under agentrt and under runc. They must print the same."""
import os
import shutil
import socket
import threading
import time
from pathlib import Path

import pytest

from harness import command, lane
from harness.hosts import TLS_PORT
from harness.network import LINK_LOCAL, OTHER, OTHER6, RESOLVER, WEB, WEB6, Pod
from harness.policy import write_policy
from integration.conftest import agentrt, make_bundle, make_runtime, teardown  # noqa: F401

RUNC = shutil.which("runc", path="/usr/sbin:/usr/bin")
NETWORK = {"allow": ["*.example.com:*"], "services": ["db.corp.example"]}
SERVED = ["http://web.example.com/hello", "https://web.example.com/hello", "https://a.cdn.example.com/hello",
          f"https://web.example.com:{TLS_PORT}/hello", "http://six.example.com/hello", "http://both.example.com/hello",
          "http://db.corp.example/hello", "http://listed.example.com/hello"]
FAILING = ["http://gone.example.com/hello", "http://web.example.com:81/hello"]
SEARCH = "search corp.example example.com\n"
# Each with the further URLs that it serves.
SET_UPS = {
    "one server": (f"nameserver {RESOLVER}\n", []),
    "IPv6 server": (f"nameserver {OTHER6}\nnameserver {RESOLVER}\n", []),
    "link-local server": (f"nameserver {LINK_LOCAL}\n", []),
    "first server down": (f"nameserver {WEB}\nnameserver {RESOLVER}\n", []),
    "search list": (f"nameserver {RESOLVER}\n{SEARCH}", ["http://db/hello", "http://web/hello"]),
    "as in a pod": (f"nameserver {RESOLVER}\n{SEARCH}options ndots:5 edns0 trust-ad\n", ["http://db/hello"]),
    "long comments": (f"#{'x' * 78}\n" * 100 + f"; another\nnameserver\t{RESOLVER}  trailing\n", []),
    "TCP": (f"nameserver {RESOLVER}\noptions use-vc rotate single-request\n", []),
}

PYTHON = """
import socket, sys, urllib.parse, urllib.request
for url in sys.argv[1:]:
    try:
        found = sorted({entry[4][0] for entry in socket.getaddrinfo(urllib.parse.urlsplit(url).hostname, 80)})
    except socket.gaierror as error:
        found = error.strerror
    try:
        body = urllib.request.urlopen(url).read().decode()
    except OSError:
        body = "failed\\n"
    print("python", url, found, body, end="")
"""
NODE = """
const dns = require("dns").promises;
(async () => {
  for (const url of process.argv.slice(1)) {
    const host = new URL(url).hostname, code = error => error.code;
    const found = await dns.lookup(host, {all: true}).then(all => all.map(one => one.address).sort(), code);
    const records = await dns.resolveTxt(host + ".").catch(code);
    const body = await fetch(url).then(response => response.text(), () => "failed\\n");
    process.stdout.write(`node ${url} ${found} ${host.includes(".") ? records : ""} ${body}`);
  }
})();
"""
SCRIPT = """
for url; do printf 'curl %s ' "$url"; /usr/bin/curl -s "$url" || echo failed; done
/usr/bin/python3 -c "$PYTHON" "$@"; node -e "$NODE" "$@"; /bin/client "$@"
"""


@pytest.fixture(scope="module")
def go_client(session_tmp):
    command.run([shutil.which("go"), "build", "-o", session_tmp / "client", lane.TESTS / "clients/client.go"],
                env={**os.environ, "CGO_ENABLED": "0", "GOCACHE": str(session_tmp / "go")},
                timeout=6 * lane.TIMEOUT).ok()
    return session_tmp / "client"


@pytest.fixture
def run_under(agentrt, make_runtime, make_bundle, hosts, go_client, tmp):  # noqa: F811
    """Runs a command over the host's programs, in a network namespace of its own."""
    agentrt.flags = ["--policy", write_policy(tmp, {"audit": {"path": str(tmp / "audit.jsonl")},
                                                    "profiles": {"default": {"network": NETWORK}}})]
    runtimes = {"agentrt": agentrt, "runc": make_runtime(Path(RUNC))}
    (tmp / "hosts").write_text(f"127.0.0.1 localhost\n{OTHER} listed.example.com\n")

    def run(runtime, resolv_conf, *argv, **options):
        (tmp / "resolv.conf").write_text(resolv_conf)
        bundle, pod = make_bundle(), Pod()
        shutil.copy(go_client, bundle.rootfs / "bin/client")
        bundle.add_file("/etc/ssl/certs/ca-certificates.crt", hosts.certificate.read_text())
        bundle.add_file("/etc/nsswitch.conf", "hosts: files dns\n")
        for folder in (Path("/usr"), *Path("/").glob("lib*")):
            bundle.bind(folder.resolve(), str(folder), "ro")
        for name in ("resolv.conf", "hosts"):
            bundle.bind(tmp / name, f"/etc/{name}", "ro")
        bundle.set("process.env", [f"PATH=/bin:{Path(shutil.which('node')).parent}", f"PYTHON={PYTHON}", f"NODE={NODE}",
                                   "NODE_EXTRA_CA_CERTS=/etc/ssl/certs/ca-certificates.crt",
                                   "SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt"])
        try:
            return runtimes[runtime].run(bundle.namespace("network", pod.path).command(*argv), **options).out
        finally:
            pod.close()
    return run


@pytest.mark.slow
@pytest.mark.parametrize("set_up", SET_UPS)
def test_clients_see_the_same(run_under, hosts, set_up):
    resolv_conf, further = SET_UPS[set_up]
    hosts.names["both.example.com"] = [WEB, WEB6]
    hosts.records["web.example.com", 16] = [b"\5hello"]
    theirs, ours = (run_under(runtime, resolv_conf, "sh", "-c", SCRIPT, "sh", *SERVED, *further, *FAILING,
                              timeout=2 * lane.TIMEOUT).splitlines()
                    for runtime in ("runc", "agentrt"))
    assert [line.split()[-1] for line in theirs] == (["hello"] * len(SERVED + further) + ["failed"] * len(FAILING)) * 4
    assert ours == theirs


@pytest.mark.slow
def test_an_answer_long_after_the_client_has_sent_its_end(run_under, hosts):
    """The kernel keeps a half-closed flow's redirection for only 60 s."""
    def answer_late(listener):
        with listener.accept()[0] as client:
            assert client.makefile("rb").read() == b"question"
            time.sleep(65)
            client.sendall(b"answer")

    with hosts.world.socket(WEB) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((WEB, 7000))
        listener.listen()
        threading.Thread(target=answer_late, args=(listener,), daemon=True).start()
        script = ("import socket; s = socket.create_connection(('web.example.com', 7000), 80); s.sendall(b'question');"
                  "s.shutdown(socket.SHUT_WR); print(s.recv(9).decode())")
        assert run_under("agentrt", SET_UPS["one server"][0], "/usr/bin/python3", "-c", script,
                         timeout=90 + lane.TIMEOUT) == "answer\n"
