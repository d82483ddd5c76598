"""HTTP as clients and servers speak it, through the broker."""
import os
import queue
import zlib

import pytest

from harness import lane, procfs
from harness.service import HOST, SECRET
from harness.wait import wait_for
from harness.workload import brokers, head

MIB = 1 << 20
UPGRADE = {"Connection": "Upgrade", "Upgrade": "websocket"}


def test_keep_alive(workload, service, hosts):
    service.demand_secret()
    connection = workload.connect()
    statuses = [connection.request("/", headers).status for headers in (workload.bearer, {}, workload.bearer)]
    assert statuses == [200, 401, 200]
    assert len(hosts.connections) == 1


def test_pipelined_requests_are_each_judged(workload, service):
    connection = workload.connect()
    connection.send(head("/1", {**workload.bearer, "Content-Length": 4}, "POST") + "body" + head("/2", workload.bearer)
                    + head("/3", {"Authorization": "Bearer of-a-stranger"}))
    assert [connection.read_response().body for _ in range(2)] == ["/1", "/2"]
    assert connection.read_response().status == 403
    assert [request.headers["Authorization"] for request in service.requests] == [f"Bearer {SECRET}"] * 2


def test_an_old_client_gets_no_chunks(workload):
    response = workload.send(head("/old", workload.bearer).replace("HTTP/1.1", "HTTP/1.0"))
    assert response.body == "/old" and "Transfer-Encoding" not in response.headers


def test_chunked_upload(workload, service):
    connection = workload.connect()
    inner = head("/inner", workload.bearer)
    text = (head("/", {**workload.bearer, "Transfer-Encoding": "chunked"}, "POST")
            + f"3;a=b\r\none\r\n{len(inner):x}\r\n{inner}\r\n0\r\n\r\n")
    for character in text:
        connection.send(character)
    assert connection.read_response().status == 200
    assert service.last.headers["Authorization"] == f"Bearer {SECRET}"
    assert service.last.body.decode() == "one" + inner
    assert connection.request("/next").body == "/next"


def test_expect_continue(workload, service):
    connection = workload.connect()
    connection.send(head("/put", {**workload.bearer, "Expect": "100-continue", "Content-Length": 4}, "PUT"))
    assert connection.read_head().status == 100
    connection.send("body")
    assert connection.read_response().body == "/put"
    assert service.last.body == b"body"


def test_responses_without_a_body(workload, service):
    connection = workload.connect()
    for method, status, headers in (("HEAD", 200, {"Content-Length": "5"}), ("DELETE", 204, {}),
                                    ("GET", 304, {"Content-Length": "5"})):
        service.answer = lambda exchange: exchange.begin(status, headers)
        connection.send(head("/", workload.bearer, method))
        response = connection.read_head()
        assert response.status == status
        assert method != "HEAD" or response.headers["Content-Length"] == "5"
    service.answer = lambda exchange: exchange.reply("last")
    assert connection.request().body == "last"


def test_a_response_that_is_cut_short_does_not_look_whole(workload, service):
    def answer(exchange):
        exchange.begin(200, {"Content-Length": 100})
        exchange.write("a part\n")
        exchange.close_connection = True
    service.answer = answer
    connection = workload.connect()
    connection.send(head("/", workload.bearer))
    assert connection.read_head().status == 200
    assert connection.read_chunk() == "a part\n"
    assert connection.has_ended()


def test_ambiguous_framing(workload, service, logged):
    begin = head("/", workload.bearer, "POST").removesuffix("\r\n")
    for lines in ("Content-Length: 5\r\nTransfer-Encoding: chunked", "Transfer-Encoding: chunked\r\nContent-Length: 5",
                  "Content-Length: 5\r\nContent-Length: 0", "Content-Length: 5, 5", "Content-Length: +5",
                  "Content-Length : 5", "Transfer-Encoding: identity", "Transfer-Encoding: chunked, gzip",
                  "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked", "X-A: 1\r\n Content-Length: 5",
                  "X-A: 1\nContent-Length: 5", "X-A: 1\rContent-Length: 5", "X-A: \0"):
        assert workload.send(f"{begin}{lines}\r\n\r\n0\r\n\r\n").status == 400, lines
    assert workload.send(head("web.example.com:443", workload.bearer, "CONNECT")).status in (400, 403)
    assert service.requests == []
    logged("net.denied", rule="network-protocol")


def test_the_size_of_a_head(workload, service):
    assert workload.request("/", {**workload.bearer, "X-Long": "x" * 60000}).status == 200
    assert workload.request("/", {**workload.bearer, "X-Long": "x" * 66000}).status == 400
    assert len(service.requests) == 1


def test_the_number_of_connections(workload, logged):
    address = workload.pod.resolve(HOST)
    connections = [workload.connect(address, server_name=HOST) for _ in range(128)]
    with pytest.raises(OSError):
        workload.request()
    logged("net.denied", rule="network-limit")
    connections[-1].send(head("/last"))
    assert connections[-1].read_response().body == "/last"
    workload.close()
    wait_for(lambda: len(brokers()) == 1, "the end of the connections' processes")
    assert workload.request("/again").body == "/again"


def test_a_client_that_offers_both_versions_gets_the_servers(workload):
    workload.tls.set_alpn_protocols(["h2", "http/1.1"])
    connection = workload.connect()
    assert connection.socket.selected_alpn_protocol() == "http/1.1"
    assert connection.request("/", workload.bearer).status == 200


def test_events_arrive_one_by_one(workload, service):
    """Each is sent only when the one before it has arrived."""
    events, arrived = [f"data: {number} {SECRET[:number]}\n\n" for number in range(10)], queue.Queue()

    def answer(exchange):
        exchange.begin(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        for event in [*events, ""]:
            arrived.get(timeout=lane.TIMEOUT)
            exchange.chunk(event)
    service.answer = answer
    connection = workload.connect()
    connection.send(head("/", workload.bearer))
    assert connection.read_head().headers["Content-Type"] == "text/event-stream"
    for event in events:
        arrived.put(True)
        received = ""
        while len(received) < len(event):
            received += connection.read_chunk()
        assert received == event
    arrived.put(True)
    assert connection.read_chunk() == ""


def frame(text, mask=b""):
    """A short text frame. A mask of zeros leaves the text readable."""
    return bytes([0x81, len(text) | (0x80 if mask else 0)]) + mask + text.encode()


def test_websocket(workload, service):
    def answer(exchange):
        exchange.begin(101, UPGRADE)
        exchange.write(frame("hello"))
        while start := exchange.rfile.read(6):
            heard.append(exchange.rfile.read(start[1] & 0x7f).decode())
            exchange.write(frame(heard[-1]))
    service.answer, heard = answer, []
    connection = workload.connect()
    connection.send(head("/", {**workload.bearer, **UPGRADE, "Sec-WebSocket-Version": 13,
                               "Sec-WebSocket-Extensions": "permessage-deflate"}))
    assert connection.read_head().status == 101
    assert service.last.headers["Authorization"] == f"Bearer {SECRET}"
    assert "Sec-WebSocket-Extensions" not in service.last.headers
    assert connection.reader.read(7) == frame("hello")

    def echo(text):
        connection.send(frame(text, bytes(4)))
        assert connection.reader.read(2) == frame(text)[:2]
        return connection.reader.read(len(text)).decode()
    for text in ("ping", workload.token, "ends like " + SECRET[:4]):
        assert echo(text) == heard[-1] == text
    echoed = echo(f"<{SECRET}>")
    assert echoed.startswith("<" + workload.token[:len(SECRET)]) and echoed.endswith(">")


@pytest.mark.parametrize("size, length", [(300, b"\x7e\x01\x2c"), (1 << 16, b"\x7f\0\0\0\0\0\x01\0\0")],
                         ids=["2-bytes", "8-bytes"])
def test_long_websocket_frames_are_scrubbed_and_keep_their_length(workload, service, size, length):
    def frames(value):
        return b"\x81" + length + value.rjust(size, ".").encode() + frame(value)

    def answer(exchange):
        exchange.begin(101, UPGRADE)
        exchange.write(frames(SECRET))
    service.answer = answer
    connection = workload.connect()
    connection.send(head("/", {**workload.bearer, **UPGRADE}))
    assert connection.read_head().status == 101
    received = connection.reader.read(len(frames(SECRET)))
    assert received == frames(stand_in := received[-len(SECRET):].decode())
    assert stand_in.startswith(workload.token[:len(SECRET)])


def test_an_upgrade_that_the_server_declines_opens_no_tunnel(workload, service):
    connection = workload.connect()
    assert connection.request("/", {**workload.bearer, **UPGRADE}).status == 200
    assert connection.request("/", {"Authorization": "Bearer of-a-stranger"}).status == 403
    assert len(service.requests) == 1


@pytest.mark.skipif(lane.SANITIZED, reason="AddressSanitizer holds freed memory back")
def test_a_large_upload_takes_constant_memory(workload, service):
    connection, block = workload.connect(), os.urandom(MIB)

    def peak_after(blocks):
        connection.send(head("/", {**workload.bearer, "Content-Length": blocks * MIB}, "PUT"))
        checksum = 0
        for _ in range(blocks):
            connection.send(block)
            checksum = zlib.crc32(block, checksum)
        assert connection.read_response().status == 200
        assert (service.last.size, service.last.checksum) == (blocks * MIB, checksum)
        assert len(brokers()) == 1
        return sum(int(procfs.status_of(pid)["VmHWM"].split()[0]) << 10 for pid in brokers())
    small = peak_after(4)
    assert peak_after(1024) < small + 2 * MIB


def test_slow_readers_take_little_memory_and_get_their_last_bytes(workload, service):
    body, connections = "x" * (3 * MIB), [workload.connect() for _ in range(24)]
    assert all(connection.request().status == 200 for connection in connections)
    (broker,) = brokers()
    before = int(procfs.status_of(broker)["VmHWM"].split()[0]) << 10
    service.answer = lambda exchange: exchange.reply(body, headers={"Connection": "close"})
    for connection in connections:
        connection.send(head("/", workload.bearer))
    assert all(connection.read_head().status == 200 for connection in connections)
    # In turns, so that each socket is full when its response ends.
    received = dict.fromkeys(connections, 0)
    while connections:
        for connection in list(connections):
            received[connection] += len(chunk := connection.read_chunk())
            if not chunk:
                connections.remove(connection)
    assert set(received.values()) == {len(body)}
    assert int(procfs.status_of(broker)["VmHWM"].split()[0]) << 10 < before + len(received) * MIB
