"""network.requests: the methods and paths that a host may get, with no credential."""
import contextlib
import gzip
import http.client
import json

import pytest

from harness.audit import events
from harness.service import HOST, SECRET, Exchange, Service, write_secret
from harness.workload import Workload, brokers, head

READING = {"hosts": [HOST], "methods": ["GET", "HEAD"], "paths": ["/simple"]}
DENIED = "agentrt: denied [network-request]: "


@pytest.fixture
def service(hosts):
    return Service(hosts)


@pytest.fixture
def set_rules(set_network, hosts):
    return lambda *rules, allow=(), **keys: set_network(*allow, requests=rules, caFile=str(hosts.certificate), **keys)


@pytest.fixture
def start(agentrt, member, set_rules, pod, service):
    started = []

    def launch(*rules, **keys):
        set_rules(*rules, **keys)
        container = agentrt.launch(member, "echo up; sleep 1000; exit")
        container.wait_for_output("up")
        started.append(Workload(container, pod))
        return started[-1]
    yield launch
    for workload in started:
        workload.close()


@pytest.mark.parametrize("port", [443, 80])
def test_only_the_listed_requests_arrive(agentrt, start, service, logged, tmp, port):
    workload = start(READING, {"hosts": [HOST], "methods": ["POST"], "paths": ["/search"]}, allow=[HOST])
    connection = workload.connect(port=port)
    assert connection.request("/simple/a?word=private").body == "/simple/a?word=private"
    assert service.last.headers["Host"] == HOST
    assert connection.request("/search", method="POST").status == 200
    assert connection.request("/other/../simple//b").body == "/simple/b"
    assert connection.request("/simple/a?word=private", method="PUT").body == (
        DENIED + "PUT /simple/a is not in network.requests\n")

    websocket = {"Connection": "Upgrade", "Upgrade": "websocket"}
    for method, path, headers, reason in [("POST", "/simple", {}, "is not in"), ("GET", "/search", {}, "is not in"),
                                          ("GET", "/simple2", {}, "is not in"),
                                          ("GET", "/simple/../a", {}, "is not in"),
                                          ("GET", "/simple/..%2fa", {}, "ambiguous"),
                                          ("GET", "/simple?_method=PUT", {}, "override"),
                                          ("GET", "/simple?%24httpMethod=PUT", {}, "override"),
                                          ("GET", "/simple?_HttpMethod=PUT", {}, "override"),
                                          ("GET", "/simple?X-HTTP-Method-Override=PUT", {}, "override"),
                                          ("GET", "/simple", {"X-HTTP-Method-Override": "PUT"}, "override"),
                                          ("GET", "/simple", websocket, "WebSocket")]:
        response = workload.request(path, headers, method, port=port)
        assert response.status == 403 and response.body.startswith(DENIED) and reason in response.body
    connection = workload.connect(port=port)
    connection.send(head("/simple", host="tenant.example.net"))
    assert "[host-mismatch]" in connection.read_response().body
    assert len(service.requests) == 3

    logged("net.denied", rule="network-request", host=HOST, port=port, method="PUT", path="/simple/a")
    lines = events(agentrt, workload.container.id, "request")
    assert len(lines) == 15
    assert [(line["method"], line["path"], line.get("rule")) for line in lines[:4]] == [
        ("GET", "/simple/a", None), ("POST", "/search", None), ("GET", "/simple/b", None),
        ("PUT", "/simple/a", "network-request")]
    assert "private" not in (tmp / "audit.jsonl").read_text()


def test_the_body_of_a_get_is_not_taken_for_a_request(start, service, monkeypatch):
    """Many servers leave such a body unread, and then look in it for the next request."""
    monkeypatch.setattr(Exchange, "_body", lambda exchange: [])
    connection = start(READING).connect()
    hidden = head("/publish", method="PUT")
    connection.send(head("/simple", {"Content-Length": len(hidden)}) + hidden)
    assert connection.read_response().body == "/simple"
    assert service.requests[0].headers["Connection"] == "close" and connection.has_ended()
    assert [request.method for request in service.requests] == ["GET"]


def test_a_wider_entry_does_not_lead_around_the_rules(start, service, pod):
    workload = start({**READING, "hosts": [f"{HOST}:443"]}, allow=[f"{HOST}:*"])
    assert workload.request("/simple", port=80).body.startswith(DENIED)
    assert service.requests == []
    assert pod.exchange(HOST, 22) == b"greetings\n"


def test_the_workloads_own_login_and_compression_pass(start, service):
    body = gzip.compress(b"hello")
    service.answer = lambda exchange: exchange.reply(body, headers={"Content-Encoding": "gzip", "Set-Cookie": "a=b"})
    headers = {"Authorization": "Bearer its-own", "Cookie": "c=d; e=f", "Accept-Encoding": "gzip"}
    response = start({"hosts": [HOST]}).request("/?access_token=its-own", headers)
    assert response.body.encode("latin-1") == body and response.headers["Set-Cookie"] == "a=b"
    assert {name: service.last.headers.get_all(name) for name in headers} == {k: [v] for k, v in headers.items()}


def test_a_credential_is_held_to_the_rules_too(start, service, tmp):
    credential = {"env": "TOKEN", "file": str(write_secret(tmp / "secret")), "hosts": [HOST]}
    workload = start(READING, profile={"credentials": [credential]})
    assert workload.request("/simple", workload.bearer).status == 200
    assert service.last.headers["Authorization"] == f"Bearer {SECRET}"
    assert workload.request("/simple", workload.bearer, "PUT").body.startswith(DENIED)
    assert workload.request("/simple", workload.bearer, port=80).status == 200
    assert service.last.headers["Authorization"] == workload.bearer["Authorization"]


def test_suggest_offers_what_was_denied_and_a_reload_applies_it(agentrt, start, set_rules):
    workload = start(READING)
    wanted = [("POST", "/a"), ("POST", "/b"), ("PUT", "/c")]
    for method, path in wanted + [("PUT", "/*"), ("PUT", "/" + "x" * 300), ("GET", "/d?_method=PUT")]:
        assert workload.request(path, method=method).status == 403
    result = agentrt("policy", "suggest", workload.container.id)
    rules = json.loads(result.out)["profiles"]["suggested"]["network"]["requests"]
    assert rules == [READING, {"hosts": [HOST], "methods": ["POST"], "paths": ["/a", "/b"]},
                     {"hosts": [HOST], "methods": ["PUT"], "paths": ["/c"]}]
    assert result.err.count("left out: ") == 3

    earlier = workload.connect()
    set_rules(*rules)
    agentrt("policy", "reload", workload.container.id).ok()
    assert earlier.has_ended()
    assert [workload.request(path, method=method).status for method, path in wanted] == [200] * 3


def test_suggest_narrows_a_rule_to_what_the_run_used(agentrt, start, set_rules, logged):
    workload = start({"hosts": [HOST]})
    used = [("GET", "/a"), ("POST", "/search")]
    assert [workload.request(path, method=method).status for method, path in used] == [200] * 2
    logged("request", method="POST")
    result = agentrt("policy", "suggest", workload.container.id)
    assert f"limits {HOST}" in result.err and "does not name every request" not in result.err

    set_rules(*json.loads(result.out)["profiles"]["suggested"]["network"]["requests"])
    agentrt("policy", "reload", workload.container.id).ok()
    tried = used + [("GET", "/b"), ("POST", "/a"), ("PUT", "/search")]
    assert [workload.request(path, method=method).status for method, path in tried] == [200, 200, 200, 403, 403]


def test_without_rules_there_is_no_broker_to_reload_into(agentrt, allow, set_rules):
    container = allow(HOST)
    assert brokers() == []
    set_rules(READING)
    agentrt("policy", "reload", container.id).failed("made without network.requests")


@pytest.mark.parametrize("network, message", [
    ({"requests": [READING], "mode": "open"}, "network.requests: it needs the proxy"),
    ({"maxSent": "1MiB", "mode": "open"}, "network.maxSent: it needs the proxy"),
    ({"requests": [{"hosts": []}]}, "network.requests[0]: it has no hosts"),
    ({"requests": [{"hosts": ["192.0.2.1"]}]}, "is an address"),
    ({"requests": [{"hosts": ["@missing"]}]}, "there is no \"missing\" in hostGroups"),
    ({"requests": [{**READING, "methods": ["get"]}]}, "in capitals")])
def test_a_rule_that_cannot_hold_is_an_error(agentrt, set_network, network, message):
    set_network(**network)
    agentrt("policy", "check").failed(message)


def test_an_alert_and_the_summary_see_requests(agentrt, start):
    workload = start(READING, profile={"alerts": [{"on": "request", "match": {"method": "PUT"}, "action": "kill"}]})
    assert workload.request("/simple/a").status == 200 and workload.container.status == "running"
    with contextlib.suppress(OSError, http.client.HTTPException):  # the kill may come before the answer
        workload.request("/simple/a", method="PUT")
    workload.container.wait_until_stopped()
    workload.container.delete().ok()
    summary = json.loads(agentrt("audit", "--summary", "--json", workload.container.id).ok())
    [host], [alert] = summary["hosts"], summary["alerts"]
    assert (host["name"], host["requests"]) == (HOST, 2) and host["sent"] > 0 and host["received"] > 0
    assert alert["name"].startswith(f"killed by an alert: request to {HOST}: PUT /simple/a")
