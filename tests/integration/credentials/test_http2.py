"""HTTP/2 through the broker: the same rules as HTTP/1, either version on each side, and its floods."""
import contextlib
import os
import socket
import ssl

import pytest
from h2.errors import ErrorCodes

from harness import http2
from harness.hosts import PROXY_PORT, make_certificate
from harness.http2 import Client, frame
from harness.service import HOST, SECRET
from harness.wait import wait_for
from harness.workload import brokers, head

MIB = 1 << 20
UPSTREAM = {"upstreamProxy": f"http://other.example.net:{PROXY_PORT}"}


@pytest.fixture
def server(hosts, service):
    return http2.Server(hosts)


def test_each_stream_is_judged_by_itself(start, server, hosts, logged):
    workload = start(methods=["GET"], paths=["/a"])
    client, bearer = Client(workload), workload.bearer
    refusals = [("credential-foreign", client.ask("/a", {"Authorization": "Bearer of-a-stranger"})),
                ("credential-limit", client.ask("/a/../b", bearer)),
                ("credential-limit", client.ask("/a", bearer, "POST", bytes(MIB))),
                ("host-mismatch", client.ask("/a", {**bearer, ":authority": "other.example.net"})),
                ("host-mismatch", client.ask("/a", {**bearer, "host": "other.example.net"}))]
    allowed = [client.ask(f"/a/{number}", {**bearer, "X-Forwarded-Host": "b"}) for number in range(90)]
    for rule, response in refusals:
        assert client.wait(response).status == 403 and f"[{rule}]".encode() in response.body
        logged("net.denied", rule=rule)
    assert [client.wait(response).body.decode() for response in allowed] == [f"/a/{number}" for number in range(90)]
    assert [request.headers["authorization"] for request in server.requests] == [f"Bearer {SECRET}"] * 90
    assert not any("x-forwarded-host" in request.headers for request in server.requests)
    assert len(hosts.connections) == 1


def test_the_networks_request_rules_hold_for_each_stream(start, server, logged):
    workload = start(allow=[HOST], network={"requests": [{"hosts": [HOST], "methods": ["GET"]}]})
    client = Client(workload)
    assert [client.request("/", workload.bearer, method).status for method in ("PUT", "GET")] == [403, 200]
    assert [request.headers[":method"] for request in server.requests] == ["GET"]
    logged("request", method="PUT")


def test_an_upload_that_is_refused_gets_the_whole_reason_and_is_then_stopped(workload, server):
    client = Client(workload)
    response = client.request("/", {"authorization": "Bearer another"}, "POST", bytes(5000000))
    assert (response.status, response.has_ended) == (403, True) and b"[credential-foreign]" in response.body
    while response.reset is None:
        client.receive()
    assert response.reset == ErrorCodes.NO_ERROR and not server.requests


def test_headers_body_and_trailers_are_scrubbed(workload, server):
    def answer(peer, request):
        peer.h2.send_headers(request.stream, [(":status", "103")])
        peer.send(request.stream, {":status": 200, "echo": SECRET, "set-cookie": "a=b", "content-length": len(body)},
                  body, {"echo": SECRET, "set-cookie": "a=b"})
    server.answer, body = answer, b"." * 16380 + SECRET.encode()  # so that it is split between two frames
    response = Client(workload).request("/", workload.bearer)
    assert response.headers == {":status": "200", "echo": workload.token} and response.interim == ["103"]
    assert response.body.lstrip(b".").decode() == workload.token
    assert response.trailers == {"echo": workload.token}


def test_answers_that_cannot_pass_fail_only_their_stream(workload, server):
    client = Client(workload)
    server.answer = lambda peer, request: peer.send(request.stream, {":status": 200, "content-encoding": "gzip"}, b"x")
    assert b"is compressed" in client.request("/", workload.bearer).body

    def cut(peer, request):
        peer.h2.send_headers(request.stream, [(":status", "200")])
        peer.h2.send_data(request.stream, b"a part\n")
        peer.h2.reset_stream(request.stream)
        peer.flush()
    server.answer = cut
    response = client.request("/", workload.bearer)
    assert (response.body, response.has_ended, response.reset) == (b"a part\n", False, ErrorCodes.INTERNAL_ERROR)

    server.answer = lambda peer, request: peer.send(request.stream, {":status": 200, "content-length": 5})
    assert client.request("/", workload.bearer, "HEAD").headers["content-length"] == "5"


def test_a_request_cannot_hide_another_from_a_server_of_http1(workload, service):
    hidden = head("/hidden", workload.bearer)
    for headers in ({"x": f"1\r\n\r\n{hidden}"}, {":path": "/hidden HTTP/1.1"}, {"transfer-encoding": "chunked"},
                    {"content-length": 1}):
        with contextlib.suppress(ConnectionError):  # some versions of nghttp2 end the connection
            assert Client(workload, ["h2"]).request("/", headers, "POST", hidden.encode()).reset
    with_trailers = Client(workload, ["h2"]).request("/", {}, "POST", b"body", {"authorization": "Bearer another"})
    assert with_trailers.status == 400
    assert Client(workload, ["h2"]).request("/last", workload.bearer).body == b"/last"
    assert "/hidden" not in [request.path for request in service.requests]


def test_large_bodies_pass_both_ways(workload, server):
    server.answer = lambda peer, request: peer.send(request.stream, {":status": 200}, request.body)
    client, body = Client(workload), os.urandom(2 * MIB)
    responses = [client.ask("/", workload.bearer | length, "PUT", body) for length in ({}, {"content-length": 2 * MIB})]
    assert all(client.wait(response).body == body for response in responses)


def test_a_window_that_never_opens_holds_back_only_its_stream(workload, server):
    server.answer = lambda peer, request: peer.send(request.stream, {":status": 200},
                                                    bytes(int(request.headers[":path"][1:])))
    client = Client(workload)
    stalled = client.ask(f"/{32 * MIB}")
    client.stalled.add(stalled.stream)
    for _ in range(3):
        assert len(client.request(f"/{MIB}").body) == MIB
    (peer,) = server.peers
    assert len(peer.unsent[stalled.stream][0]) > 27 * MIB
    client.h2.reset_stream(stalled.stream, ErrorCodes.CANCEL)
    client.flush()
    wait_for(lambda: peer.messages[stalled.stream].reset == ErrorCodes.CANCEL, "the server to hear of the reset")


def test_a_client_of_http2_alone_reaches_a_server_of_http1(workload, service, hosts):
    service.answer = lambda exchange: exchange.reply(f"{exchange.seen.size} {exchange.headers['Authorization']}")
    client = Client(workload, ["h2"])
    refused = client.ask("/", {"Authorization": "Bearer of-a-stranger"})
    responses = [client.ask("/", workload.bearer, "POST", bytes(size)) for size in (0, 100000, 3)]
    assert [client.wait(response).body.decode() for response in responses] == [
        f"{size} Bearer {workload.token}" for size in (0, 100000, 3)]
    assert client.wait(refused).status == 403 and len(hosts.connections) == 1
    assert service.last.headers["Authorization"] == f"Bearer {SECRET}"


def test_split_cookies_are_joined_for_a_server_of_http1(start, service):
    other = "tenant.example.net"  # a credential's host gets no such cookies
    workload = start(allow=[other], network={"requests": [{"hosts": [other], "methods": ["GET"]}]})
    client = Client(workload, ["h2"], other)
    assert client.request("/", {":authority": other, "cookie": "a=1", "x": "y", "Cookie": "b=2; c=3"}).status == 200
    assert service.last.headers.get_all("Cookie") == ["a=1; b=2; c=3"]


def test_an_empty_post_tells_its_length_to_a_server_of_http1(workload, service):
    client = Client(workload, ["h2"])
    for method, given, lengths in (("POST", {}, ["0"]), ("PUT", {"content-length": 0}, ["0"]), ("GET", {}, None)):
        assert client.request("/", workload.bearer | given, method).status == 200
        assert service.last.headers.get_all("Content-Length") == lengths


def test_a_client_of_http1_keeps_it_where_the_server_has_both(workload, server, service):
    assert workload.request("/", workload.bearer).status == 200
    assert len(service.requests) == 1 and not server.peers


def test_a_client_of_http1_reaches_a_server_of_http2_alone(workload, server, hosts):
    class OnlyHttp2:
        """Python's own servers never send the alert no_application_protocol."""
        context = hosts.tls

        def wrap_socket(self, peer, server_side):
            if b"\0\3\2h2" not in peer.recv(1 << 16, socket.MSG_PEEK):
                peer.recv(1 << 16)
                peer.sendall(b"\x15\3\3\0\2\2\x78")
                raise ssl.SSLError("no application protocol")
            return self.context.wrap_socket(peer, server_side)
    hosts.tls = OnlyHttp2()
    connection = workload.connect()
    connection.send(head("/1", {**workload.bearer, "Content-Length": 4}, "POST") + "body" + head(f"/{SECRET}")
                    + head("/3", {"Authorization": "Bearer of-a-stranger"}))
    assert [connection.read_response().body for _ in range(2)] == ["/1", f"/{workload.token}"]
    assert connection.read_response().status == 403
    assert (server.requests[0].headers["authorization"], server.requests[0].body) == (f"Bearer {SECRET}", b"body")
    assert len(server.requests) == 2


def goaway(last_stream):
    return frame(http2.GOAWAY, 0, last_stream.to_bytes(4, "big") + bytes(4))


def test_a_server_that_leaves_finishes_its_streams(workload, server):
    def answer(peer, request):
        peer.socket.sendall(goaway(request.stream))
        wait_for(lambda: goaway(1) in received, "the client to be told")
        peer.send(request.stream, {":status": 200}, b"last words")
    server.answer = answer
    client, received = Client(workload), b""
    client.ask("/", workload.bearer)
    while data := client.socket.recv(1 << 16):
        received += data
    assert goaway(1) in received and b"last " in received and b"words" in received


def test_a_request_that_a_leaving_server_never_saw_is_sent_again(workload, server):
    def answer(peer, request):
        if request.stream > 1:
            peer.socket.sendall(goaway(1))
        else:
            peer.send(request.stream, {":status": 200}, request.headers["authorization"].encode() + request.body)
    server.answer, client = answer, Client(workload)
    for body in (b"first", os.urandom(40000), b""):
        assert client.request("/", workload.bearer, "POST", body).body == f"Bearer {workload.token}".encode() + body
    assert len(server.peers) == 3 and server.requests[-1].headers["authorization"] == f"Bearer {SECRET}"
    # One that is too long to keep is the client's to repeat.
    assert client.request("/", workload.bearer, "POST", bytes(100000)).reset == ErrorCodes.REFUSED_STREAM
    assert client.request("/", workload.bearer).status == 200


@pytest.mark.skipif(not os.environ.get("TEST_THOROUGH"),
                    reason="waits 30 s; run: TEST_THOROUGH=1 tests/run integration")
def test_a_connection_does_not_outlast_its_servers_for_ever(workload, server):
    client, received = Client(workload), b""
    assert client.request("/").status == 200
    server.peers[0].socket.sendall(goaway(1))
    client.socket.settimeout(60)
    while data := client.socket.recv(1 << 16):
        received += data
    assert goaway(1) in received and len(server.peers) == 1


def test_a_server_that_leaves_without_ever_answering_is_not_dialled_again(workload, server):
    client = Client(workload)
    assert client.request("/").status == 200
    server.answer = lambda peer, request: peer.socket.sendall(goaway(0))
    assert client.request("/").reset == ErrorCodes.REFUSED_STREAM
    assert len(server.peers) == 2


def test_a_server_that_is_dialled_again_is_verified_again(workload, server, hosts, tmp, logged):
    client = Client(workload)
    assert client.request("/").status == 200
    server.answer = lambda peer, request: peer.socket.sendall(goaway(1))
    _, hosts.tls = make_certificate(tmp / "impostor", [HOST])
    hosts.tls.set_alpn_protocols(["h2"])
    with pytest.raises((ConnectionError, ssl.SSLError)):
        client.request("/", workload.bearer)
    logged("net.denied", rule="upstream-certificate")
    assert len(server.peers) == 1


def test_what_is_sent_again_counts_against_the_limit(start, server, logged):
    client, body = Client(start(network={"maxSent": "64KiB"})), bytes(40000)
    assert client.request("/").status == 200
    server.answer = lambda peer, request: peer.socket.sendall(goaway(1))
    with pytest.raises((ConnectionError, ssl.SSLError)):
        client.request("/", method="POST", body=body)
    logged("limit.sent")
    assert len(server.peers) == 2 and [request.body for request in server.requests] == [b"", body]


@pytest.mark.parametrize("before, after", [({}, UPSTREAM), (UPSTREAM, {})])
def test_a_server_is_not_dialled_again_by_the_route_of_before_a_reload(start, set_policy, agentrt, server, hosts,
                                                                       before, after):
    workload = start(network=before)
    client, proxies = Client(workload), brokers()
    assert client.request("/").status == 200
    set_policy(network=after)
    agentrt("policy", "reload", workload.container.id).ok()
    echo_path, server.answer = server.answer, lambda peer, request: peer.socket.sendall(goaway(1))
    assert client.request("/", workload.bearer).reset == ErrorCodes.REFUSED_STREAM
    assert len(server.peers) == 1 and brokers() == proxies
    server.answer = echo_path
    assert Client(workload).request("/").status == 200 and hosts.tunnels == [f"{HOST}:443"]


# GET https://HOST/, from HPACK's static table.
REQUEST = b"\x82\x87\x84\x01" + bytes([len(HOST)]) + HOST.encode()
NOTHING = "sends too many frames that carry nothing"
FLOODS = {
    "rapid reset": (b"".join(frame(http2.HEADERS, stream, REQUEST, http2.END_HEADERS)
                             + frame(http2.DATA, stream, b"x") + frame(http2.RST_STREAM, stream, bytes(4))
                             for stream in range(1, 1800, 2)), "cancels too many streams"),
    "provoked reset": (b"".join(frame(http2.HEADERS, stream, REQUEST, http2.END_HEADERS)
                                + frame(http2.WINDOW_UPDATE, stream, b"\x7f\xff\xff\xff")
                                for stream in range(1, 4000, 2)), ""),
    "ping": (frame(http2.PING, 0, bytes(8), 1) * 3000, NOTHING),
    "ping with answers": (frame(http2.PING, 0, bytes(8)) * 3000, ""),
    "settings": (frame(http2.SETTINGS) * 3000, ""),
    "priority": (frame(http2.PRIORITY, 1, bytes(5)) * 3000, NOTHING),
    "empty data": (frame(http2.HEADERS, 1, REQUEST, http2.END_HEADERS) + frame(http2.DATA, 1) * 3000, NOTHING),
    "continuation": (frame(http2.HEADERS, 1, REQUEST) + frame(http2.CONTINUATION, 1) * 3000, ""),
    # One field of 3,000 bytes goes into the table, and each further byte repeats it.
    "header bomb": (frame(http2.HEADERS, 1, REQUEST + b"\x40\1x\x7f\xb9\x16" + b"x" * 3000 + b"\xbe" * 10000,
                          http2.END_HEADERS), "sends a head that is too long"),
}


@pytest.mark.parametrize("flood", FLOODS)
def test_a_flood_ends_its_connection_alone(workload, server, logged, flood):
    """Where no reason is given here, it depends on whether nghttp2's own limit comes first."""
    frames, reason = FLOODS[flood]
    bystander = Client(workload)
    Client(workload).flood(frames)
    assert f"the client {reason}" in logged("net.denied", rule="network-protocol")["reason"]
    assert bystander.request("/", workload.bearer).status == 200


def test_a_servers_flood_ends_its_connection_too(workload, server, logged):
    server.answer = lambda peer, request: peer.socket.sendall(FLOODS["ping"][0])
    client = Client(workload)
    client.ask("/", workload.bearer)
    client.flood(b"")
    assert logged("net.denied", rule="network-protocol")["reason"] == f"the server {NOTHING}"


def test_a_server_of_http1_is_not_used_again_after_half_a_request(workload, service):
    """It would take the next request, with its real value, for the rest of the body."""
    client = Client(workload, ["h2"])
    client.h2.send_headers(1, [(":method", "PUT"), (":scheme", "https"), (":authority", HOST), (":path", "/half"),
                               ("content-length", "1000")])
    client.ask("/next", workload.bearer)
    wait_for(lambda: service.requests, "the first request")
    client.h2.reset_stream(1)
    client.flood(client.h2.data_to_send())
    assert [(request.path, request.body) for request in service.requests] == [("/half", b"")]


def test_the_number_of_streams_in_all(workload, server, logged):
    server.answer = lambda peer, request: None
    clients = [Client(workload) for _ in range(11)]
    for client in clients[:10]:
        for _ in range(100):
            client.ask()
    wait_for(lambda: len(server.requests) == 1000, "the requests")
    last = [clients[10].ask() for _ in range(25)][-1]
    assert clients[10].wait(last).reset == ErrorCodes.REFUSED_STREAM
    logged("net.denied", rule="network-limit")
    wait_for(lambda: len(server.requests) == 1024, "the requests within the limit")
