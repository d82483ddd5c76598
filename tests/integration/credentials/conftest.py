import pytest

from harness.policy import write_policy
from harness.service import HOST, Service, write_secret
from harness.workload import Workload


@pytest.fixture
def service(hosts):
    return Service(hosts)


@pytest.fixture
def secret_file(tmp):
    return write_secret(tmp / "secret")


@pytest.fixture
def set_policy(agentrt, tmp, hosts, secret_file):
    """Writes the policy file: the credential TOKEN with these keys, then `others`."""
    def write(allow=(), others=(), network=None, **keys):
        profile = {"network": {"allow": allow, "caFile": str(hosts.certificate), **(network or {})},
                   "credentials": [{"env": "TOKEN", "file": str(secret_file), "hosts": [HOST], **keys}, *others]}
        agentrt.flags = ["--policy", write_policy(tmp, {"audit": {"path": str(tmp / "audit.jsonl")},
                                                        "profiles": {"default": profile}})]
    write()
    return write


@pytest.fixture
def make_member(make_bundle, pod, hosts, set_policy):
    """Makes a bundle in the pod's namespace, whose image trusts the test hosts."""
    def make():
        bundle = make_bundle().namespace("network", pod.path).bind(hosts.resolv_conf, "/etc/resolv.conf", "ro")
        bundle.add_file("/etc/ssl/certs/ca-certificates.crt", hosts.certificate.read_text())
        return bundle
    return make


@pytest.fixture
def start(agentrt, make_member, set_policy, pod, service):
    """Starts a container, and returns a client that plays its workload."""
    started = []

    def launch(bundle=None, **policy):
        set_policy(**policy)
        container = agentrt.launch(bundle or make_member(), "echo up; sleep 1000; exit")
        container.wait_for_output("up")
        started.append(Workload(container, pod))
        return started[-1]
    yield launch
    for workload in started:
        workload.close()


@pytest.fixture
def workload(start):
    return start()
