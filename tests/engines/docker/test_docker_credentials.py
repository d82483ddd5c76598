"""The host's own client programs, told nothing about a proxy or a CA, in a container that never holds the secret."""
import os
import shutil
from pathlib import Path

import pytest

from harness import command, lane, procfs
from harness.engine import installed, pack_rootfs
from harness.network import RESOLVER
from harness.policy import write_policy
from harness.service import HOST, SECRET, Service, serve_git, write_secret

IMAGE, OTHER = "localhost/clients:test", "other.example.net"
PYTHON = "/usr/bin/python3 -c 'import os, sys; headers = {\"Authorization\": \"Bearer \" + os.environ[\"TOKEN\"]}; "
# Each takes a URL.
CLIENTS = {
    "curl": 'curl -sSL --compressed -H "Authorization: Bearer $TOKEN"',
    "urllib": PYTHON + "import urllib.request as r; "
                       "print(r.urlopen(r.Request(sys.argv[1], None, headers)).read().decode())'",
    "requests": PYTHON + "import requests; print(requests.get(sys.argv[1], headers=headers).text)'",
    "node": "node -e 'require(\"https\").get(process.argv[1], "
            "{headers: {authorization: `Bearer ${process.env.TOKEN}`}}, answer => answer.pipe(process.stdout))'",
    "go": "/bin/fetch",
}


@pytest.fixture(scope="module")
def image(daemon, running_hosts, rootfs_template, session_tmp):
    """It trusts the test hosts, and expects the host's /usr. Returns the flags that bind that."""
    root = shutil.copytree(rootfs_template, session_tmp / "clients", symlinks=True)
    (root / "etc/ssl/certs").mkdir(parents=True)
    shutil.copy(running_hosts.certificate, root / "etc/ssl/certs/ca-certificates.crt")
    command.run([installed("go"), "build", "-o", root / "bin/fetch", lane.TESTS / "support/fetch.go"],
                env={**os.environ, "CGO_ENABLED": "0", "GOCACHE": str(session_tmp / "go")},
                timeout=6 * lane.TIMEOUT).ok()
    folders = [Path("/usr")]
    for folder in Path("/").glob("lib*"):
        if folder.is_symlink():
            (root / folder.name).symlink_to(folder.readlink())
        else:
            folders.append(folder)
    daemon("import", pack_rootfs(root, session_tmp / "clients.tar"), IMAGE).ok()
    yield [f"--volume={folder}:{folder}:ro" for folder in folders]
    daemon("rmi", IMAGE).ok()


@pytest.fixture
def service(hosts):
    return Service(hosts)


@pytest.fixture
def container(hosts, image, docker, tmp):
    write_policy(docker.custom, {"profiles": {"default": {
        "network": {"allow": [OTHER], "caFile": str(hosts.certificate)},
        "credentials": [{"env": "TOKEN", "file": str(write_secret(tmp / "secret")), "hosts": [HOST]}]}}})
    return docker("run", "--detach", "--runtime=agentrt-custom", f"--dns={RESOLVER}", *image, IMAGE,
                  "sleep", "1000").ok()


@pytest.fixture
def sh(docker, container):
    return lambda script: docker("exec", "--workdir=/tmp", container, "sh", "-ec", script).ok()


def everything_readable(sh):
    """All but the host's programs. The search is made outside, since it would bring the secret in."""
    return sh("""env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline /proc/[0-9]*/mountinfo /proc/net/* 2>&1 || true
        /bin/find / \\( -path /usr -o -path '/lib*' -o -path /bin -o -path /sys -o -path /proc \\) -prune \\
            -o -type f -exec cat {} + 2>&1 || true""")


@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_authenticates_and_still_trusts_other_hosts(sh, service, client):
    service.demand_secret(lambda exchange: exchange.reply(f"welcome {SECRET}"))
    placeholder = sh("echo $TOKEN")
    assert sh(f"{CLIENTS[client]} https://{HOST}/") == f"welcome {placeholder}"
    service.answer = lambda exchange: exchange.reply(exchange.headers["Authorization"])
    assert sh(f"{CLIENTS[client]} https://{OTHER}/") == f"Bearer {placeholder}"


def test_a_redirect_takes_only_the_placeholder_along(sh, service):
    service.answer = lambda exchange: exchange.reply(
        "", 302 if exchange.path == "/" else 200, {"Location": f"https://{OTHER}/next"})
    placeholder = sh(f'curl -sS --location-trusted -H "X-Api-Key: $TOKEN" https://{HOST}/; echo $TOKEN')
    assert [(request.headers["Host"], request.headers["X-Api-Key"]) for request in service.requests] == [
        (HOST, SECRET), (OTHER, placeholder)]


def test_git_clones_and_pushes_and_the_value_is_nowhere(sh, docker, container, service, tmp):
    command.run(["git", "init", "-q", "--bare", tmp / "app.git"]).ok()
    service.demand_secret(lambda exchange: serve_git(exchange, tmp))
    sh(f"""git clone -q https://git:$TOKEN@{HOST}/app.git first; cd first
        head -c 200000 /dev/urandom >large; echo hello >file; git add .
        git -c user.name=test -c user.email=test@example.com commit -qm first
        git -c http.postBuffer=70000 push -q origin HEAD""")
    assert any(request.headers["Transfer-Encoding"] == "chunked" for request in service.requests)
    assert command.run(["git", "-C", tmp / "app.git", "show", "HEAD:file"]).ok() == "hello"
    assert sh(f"git clone -q https://git:$TOKEN@{HOST}/app.git second; cmp first/large second/large; "
              "cat second/file") == "hello"

    service.demand_secret(lambda exchange: exchange.reply(f"echo {SECRET}", headers={"X-Echo": SECRET}))
    placeholder = sh(f"{CLIENTS['curl']} -i -o answer https://{HOST}/; echo $TOKEN")
    found = everything_readable(sh)
    for expected in (f"TOKEN={placeholder}\0", f"git:{placeholder}@", f"echo {placeholder}"):
        assert expected in found
    assert SECRET not in found + docker("inspect", container).ok()
    pid = docker.inspect(container)["State"]["Pid"]
    assert procfs.memory_holds(pid, placeholder.encode()) and not procfs.memory_holds(pid, SECRET.encode())
    assert "credential.used" in command.run([lane.BUILD / "agentrt", "audit", "--json", container[:12]]).ok()
