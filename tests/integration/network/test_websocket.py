"""A plain connection stops being read as HTTP only once the server has switched protocols."""
import pytest

from harness import lane
from harness.service import HOST, Service
from harness.workload import Connection, head

UPGRADE = {"Connection": "Upgrade", "Upgrade": "websocket"}


@pytest.fixture
def service(hosts):
    return Service(hosts)


@pytest.fixture
def connection(allow, pod, service):
    allow(HOST)
    with pod.connect(HOST, 80) as peer:
        peer.settimeout(lane.TIMEOUT)
        yield (opened := Connection(peer, HOST))
        opened.close()


def test_frames_pass_after_the_switch(service, connection):
    def answer(exchange):
        exchange.begin(101, UPGRADE)
        exchange.write(exchange.rfile.read(6))
    service.answer = answer
    connection.send(head("/", UPGRADE))
    assert connection.read_head().status == 101
    connection.send(b"\x81\x04ping")
    assert connection.reader.read(6) == b"\x81\x04ping"


def test_a_declined_upgrade_opens_no_way_to_another_host(service, connection):
    assert connection.request("/", UPGRADE).status == 200
    connection.send(head("/", host="tenant.example.net"))
    assert connection.has_ended()
    assert [request.headers["Host"] for request in service.requests] == [HOST]
