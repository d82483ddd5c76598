"""With no engine there is no interface: allowed connections are made from the caller's namespace."""
import pytest

from harness.policy import use_profile

FETCH = "import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read().decode())"


@pytest.fixture
def fetch(sandbox, hosts, host_mount):
    host_mount("--bind", hosts.resolv_conf, "/etc/resolv.conf")
    return lambda host, *flags: sandbox.json(f"python3 -c '{FETCH}' http://{host}/hello", *flags)


def denied(outcome):
    return {denial["host"] for denial in outcome["denials"] if denial["event"] == "net.denied"}


def test_allow_opens_one_host(fetch):
    assert denied(fetch("web.example.com")) == {"web.example.com"}
    allowed = fetch("web.example.com", "--allow", "web.example.com")
    assert allowed["stdout"].strip() == "hello", allowed
    other = fetch("other.example.com", "--allow", "web.example.com")
    assert other["exitCode"] != 0 and denied(other) == {"other.example.com"}


def test_an_open_profile_reaches_public_hosts(fetch, sandbox):
    sandbox.runtime.flags = ["--profile", "compat"]
    assert fetch("web.example.com")["stdout"].strip() == "hello"


@pytest.mark.parametrize("flags", [[], ["--allow", "other.example.net"]])
def test_reload_opens_a_running_sandbox_and_keeps_what_its_flags_allow(sandbox, fetch, tmp, flags):
    use_profile(sandbox.runtime, tmp)
    hosts = ["web.example.com", *flags[1:]]
    script = "echo up; cat; curl -sS " + " ".join(f"http://{host}/hello" for host in hosts)
    running = sandbox.runtime.spawn("sandbox", *flags, "--", "sh", "-c", script)
    assert running.stdout.readline() == "up\n"
    use_profile(sandbox.runtime, tmp, network={"allow": ["web.example.com"]})
    sandbox.runtime("policy", "reload", sandbox.runtime("list", "--quiet").ok()).ok()
    assert running.communicate()[0] == "hello\n" * len(hosts)
