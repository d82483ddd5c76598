"""--publish and --host-port. The host's loopback here is the lane's own."""
import contextlib
import os
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import audit, lane, procfs
from harness.policy import use_profile
from harness.wait import wait_for

PORT, OTHER_PORT = 18000, 18001

# It answers only after the end of the input, so each exchange needs a half-close to arrive.
SERVER = """import socket, sys, threading
def serve(peer):
    with peer:
        peer.sendall(b"hi " + peer.makefile("rb").read())
def accept(server):
    while True:
        threading.Thread(target=serve, args=[server.accept()[0]], daemon=True).start()
family = socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET
server = socket.create_server((sys.argv[1], int(sys.argv[2])), family=family, backlog=512)
threading.Thread(target=accept, args=[server], daemon=True).start()
print("up", flush=True)
sys.stdin.read()"""


def exchange(address, port, data=b"there"):
    with contextlib.suppress(ConnectionResetError, BrokenPipeError):
        with socket.create_connection((address, port), lane.TIMEOUT) as client:
            client.sendall(data)
            with contextlib.suppress(OSError):
                client.shutdown(socket.SHUT_WR)
            return client.makefile("rb").read()
    return b""


@contextlib.contextmanager
def serving(sandbox, address, *flags):
    running = sandbox.runtime.spawn("sandbox", *flags, "--", "python3", "-c", SERVER, address, PORT)
    assert running.stdout.readline() == "up\n"
    yield sandbox.runtime("list", "--quiet").ok()
    running.communicate()
    assert running.returncode == 0


@contextlib.contextmanager
def on_the_host(address, port):
    """A server that greets, and the list of its callers."""
    callers = []

    def serve():
        with contextlib.suppress(OSError):
            while True:
                with server.accept()[0] as peer:
                    callers.append(peer.getpeername())
                    peer.sendall(b"hello")
    with socket.create_server((address, port), family=socket.AF_INET6 if ":" in address else socket.AF_INET) as server:
        threading.Thread(target=serve, daemon=True).start()
        yield callers
        server.shutdown(socket.SHUT_RDWR)


def call(*targets):
    return ["--", "python3", "-c", f"""import socket
for target in {targets!r}:
    try:
        print(socket.create_connection(target).recv(99).decode())
    except OSError:
        print("closed")"""]


@pytest.mark.parametrize("inside", ["127.0.0.1", "::1", "0.0.0.0"])
def test_a_published_port_leads_to_either_loopback_address(sandbox, inside):
    with serving(sandbox, inside, "--publish", PORT, "--publish", f"{OTHER_PORT}:{PORT}"):
        for address in "127.0.0.1", "::1":
            assert exchange(address, PORT) == exchange(address, OTHER_PORT) == b"hi there"
        with pytest.raises(ConnectionRefusedError):
            exchange("127.0.0.2", PORT)
    with pytest.raises(ConnectionRefusedError):
        exchange("127.0.0.1", PORT)


def test_many_connections_and_much_data(sandbox):
    with serving(sandbox, "::1", "--publish", PORT), ThreadPoolExecutor(50) as pool:
        sent = [b"%d" % number for number in range(500)] + [os.urandom(20 << 20)]
        assert all(pool.map(lambda data: exchange("127.0.0.1", PORT, data) == b"hi " + data, sent))


def test_only_published_ports_can_be_reached_and_a_closed_one_is_reset(root_sandbox):
    with serving(root_sandbox, "0.0.0.0", "--publish", OTHER_PORT):
        assert exchange("127.0.0.1", OTHER_PORT) == b""
        with pytest.raises(ConnectionRefusedError):
            exchange("127.0.0.1", PORT)


def test_a_published_port_outlasts_a_reload_and_its_helpers(sandbox):
    with serving(sandbox, "127.0.0.1", "--publish", PORT) as name:
        with socket.create_connection(("127.0.0.1", PORT), lane.TIMEOUT) as client:
            client.sendall(b"kept")
            assert exchange("127.0.0.1", PORT) == b"hi there"
            sandbox.runtime("policy", "reload", name).ok()
            client.shutdown(socket.SHUT_WR)
            assert client.makefile("rb").read() == b"hi kept"
        for helper in procfs.pids_named("agentrt-proxy")[0], audit.supervisors(name)["supervisor"]:
            os.kill(helper, signal.SIGKILL)
            wait_for(lambda: not procfs.is_alive(helper), "it to end")
            if not audit.supervisors(name):
                wait_for(lambda: not procfs.pids_named("agentrt-proxy"), "its proxy to end")
                sandbox.runtime("policy", "reload", name).ok()
            assert exchange("127.0.0.1", PORT) == b"hi there"


@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
def test_a_port_in_use(sandbox, address):
    with on_the_host(address, PORT):
        result = sandbox.sh("echo ran", "--publish", OTHER_PORT, "--publish", PORT)
    assert (result.code, result.out) == (125, "")
    result.error(f"agentrt: --publish: port {PORT} of the host is in use", f":{PORT}")


@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
def test_a_host_port_is_reached_and_logged_and_no_other(sandbox, address):
    with on_the_host(address, PORT), on_the_host(address, OTHER_PORT) as callers:
        targets = [(host, PORT) for host in ("127.0.0.1", "::1", "localhost", "127.0.0.2")]
        targets.append(("localhost", OTHER_PORT))
        assert sandbox("--host-port", PORT, *call(*targets)).ok().split() == ["hello"] * 3 + ["closed"] * 2
        assert not callers
    log = audit.parse(sandbox.runtime("audit", "--json").ok())
    lines = [line for line in log if line["id"] == log[-1]["id"]]
    assert lines[0]["ports"] == {"ofHost": [PORT]}
    assert [(line["host"], line["port"], line["rule"], line["received"]) for line in lines
            if line["event"] == "net.allowed"] == [(address, PORT, "host-port", 5)] * 3


def test_a_host_port_with_no_server_is_explained(root_sandbox):
    result = root_sandbox("--host-port", PORT, *call(("127.0.0.1", PORT)))
    assert result.ok() == "closed" and f":{PORT} allowed but unreachable" in result.err


def test_no_name_leads_to_a_host_port(root_sandbox, hosts, host_mount):
    host_mount("--bind", hosts.resolv_conf, "/etc/resolv.conf")
    hosts.names["web.example.com"] = ["127.0.0.1"]
    with on_the_host("127.0.0.1", PORT) as callers:
        result = root_sandbox("--host-port", PORT, "--allow", "web.example.com:*", *call(("web.example.com", PORT)))
    assert result.ok() == "closed" and not callers and "internal-address" in result.err


def test_a_kept_session_keeps_its_ports(sandbox, session):
    script = f'python3 -c "$0" ::1 {PORT} </dev/zero >/tmp/log 2>&1 &'
    server = SERVER.replace("sys.stdin.read()", "threading.Event().wait()")
    for flags in ["--publish", PORT, "--host-port", OTHER_PORT], []:
        sandbox(*session, "--keep", *flags, "--", "sh", "-c", script, server).ok()
        wait_for(lambda: exchange("127.0.0.1", PORT) == b"hi there", "the server")
        with on_the_host("127.0.0.1", OTHER_PORT):
            assert sandbox(*session, *call(("localhost", OTHER_PORT))).ok() == "hello"
        sandbox("stop", "s").ok()
        with pytest.raises(ConnectionRefusedError):
            exchange("127.0.0.1", PORT)


def test_a_session_moves_a_stored_port(sandbox, session):
    def ports(*flags):
        sandbox.sh("true", *session, *flags).ok()
        return [line["ports"] for line in audit.parse(sandbox.runtime("audit", "--json").ok()) if "ports" in line][-1]

    def published(*hosts):
        return {"published": [{"host": host, "inside": PORT} for host in hosts]}

    assert ports("--publish", PORT) == published(PORT)
    with on_the_host("127.0.0.1", PORT):
        sandbox.sh("true", *session).error("is in use", f"--publish {OTHER_PORT}:{PORT}")
        assert ports("--publish", f"{OTHER_PORT}:{PORT}") == published(OTHER_PORT)
    assert ports("--host-port", PORT) == {"ofHost": [PORT]}
    assert ports("--publish", PORT, "--publish", f"{OTHER_PORT}:{PORT}") == published(PORT, OTHER_PORT)
    assert ports("--publish", PORT) == published(PORT, OTHER_PORT), "a flag that is stored already changes nothing"


def test_mistakes(root_sandbox, tmp):
    for flags, cause in ((["--publish", "0"], "1 to 65535"), (["--publish", "80:"], "1 to 65535"),
                         (["--publish", "65536:80"], "1 to 65535"), (["--publish", "80/udp"], "1 to 65535"),
                         (["--publish", "0.0.0.0:80:80"], "loopback only"), (["--host-port", "1:2"], "one port"),
                         (["--publish", "80:81", "--publish", "80"], "both"), (["--host-port", "53"], "agentrt's own"),
                         (["--publish", "81:80", "--host-port", "80"], "both ways"),
                         ([f"--host-port={port}" for port in range(100, 200)], "at most 64")):
        root_sandbox.sh("true", *flags).error(cause)
    use_profile(root_sandbox.runtime, tmp, isolation="gvisor")
    assert "only in the tier native" in root_sandbox.sh("true", "--publish", PORT).err


def test_allowing_localhost_points_to_the_flag_that_works(root_sandbox):
    result = root_sandbox.sh("echo ran", "--allow", "localhost:5432", "--allow", "127.0.0.1:6379",
                             "--allow", "db.example.com:3306")
    assert result.out == "ran\n" and "--host-port 5432" in result.err and "--host-port 6379" in result.err
    assert "3306" not in result.err
