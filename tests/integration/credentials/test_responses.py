"""A server that sends the real value back."""
import gzip
import os
import queue
import socket
import struct

from harness import lane
from harness.service import SECRET, basic
from harness.workload import head


def test_in_headers_and_bodies(workload, service):
    text = "{0}, {0}{0} and x{0}x real-5f1c {0}".format
    service.answer = lambda exchange: exchange.reply(text(SECRET), 401, {"X-Echo": text(SECRET)})
    for headers in (workload.bearer, {}):
        response = workload.request("/", headers)
        assert (response.status, response.headers["Transfer-Encoding"]) == (401, "chunked")
        assert response.body == response.headers["X-Echo"] == text(workload.token)


def test_in_the_status_line_and_in_trailers(workload, service):
    service.answer = lambda exchange: exchange.write(
        f"HTTP/1.1 103 {SECRET}\r\nLink: {SECRET}\r\n\r\n"
        f"HTTP/1.1 200 {SECRET}\r\n{SECRET}: name\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n"
        f"4;a={SECRET}\r\nbody\r\n0\r\nX-Echo: {SECRET}\r\n\r\n")
    connection = workload.connect()
    connection.send(head("/", {**workload.bearer, "Connection": "close"}))
    received = connection.reader.read().decode()
    assert "body" in received and SECRET not in received


def test_the_basic_form(workload, service):
    service.answer = lambda exchange: exchange.reply(exchange.headers["Authorization"],
                                                     headers={"X-Echo": exchange.headers["Authorization"]})
    for user in ("a", "ab", "abc"):
        sent = basic(user, workload.token)
        response = workload.request("/", {"Authorization": sent})
        assert service.last.headers["Authorization"] == basic(user, SECRET)
        assert response.body == response.headers["X-Echo"] == sent


def test_split_across_writes(workload, service):
    """The rest of the value is sent only when what came before it has arrived."""
    arrived = queue.Queue()

    def answer(exchange):
        exchange.begin(200, {"Transfer-Encoding": "chunked"})
        for cut in range(1, len(SECRET)):
            exchange.chunk("before " + SECRET[:cut])
            arrived.get(timeout=lane.TIMEOUT)
            exchange.chunk(SECRET[cut:] + "\n")
        exchange.chunk(SECRET[:5])
        exchange.chunk("")
    service.answer = answer
    connection = workload.connect()
    connection.send(head("/", workload.bearer))
    connection.read_head()
    received = ""
    for count in range(1, len(SECRET)):
        while received.count("before ") < count:
            received += connection.read_chunk()
        arrived.put(True)
    received += "".join(iter(connection.read_chunk, ""))
    assert received == f"before {workload.token}\n" * (len(SECRET) - 1) + SECRET[:5]


def test_throughout_a_large_body_that_ends_with_the_connection(workload, service):
    def answer(exchange):
        exchange.begin(200, {"Connection": "close"})
        exchange.write(SECRET * 50000)
        exchange.close_connection = True
        exchange.connection.unwrap()
    service.answer = answer
    body = workload.request("/", workload.bearer).body
    assert (body.count(workload.token), len(body)) == (50000, 50000 * len(workload.token))


def test_compressed(workload, service):
    service.answer = lambda exchange: exchange.reply(gzip.compress(SECRET.encode()),
                                                     headers={"Content-Encoding": "gzip"})
    assert workload.request("/", {**workload.bearer, "Accept-Encoding": "gzip, br"}).status == 502
    assert service.last.headers.get_all("Accept-Encoding") == ["identity"]

    def answer(exchange):
        exchange.begin(200, {"Transfer-Encoding": "gzip, chunked"})
        exchange.write(b"%x\r\n%s\r\n0\r\n\r\n" % (len(data := gzip.compress(SECRET.encode())), data))
    service.answer = answer
    assert workload.request("/", workload.bearer).status == 502


def test_the_basic_form_of_an_earlier_request(workload, service):
    for user in ("a", "ab", "abc"):
        kept = basic(user, SECRET)
        service.answer = lambda exchange, kept=kept: exchange.reply(kept)
        body = workload.request("/", {}).body
        assert workload.token in body and kept[16:-4] not in body


def test_a_body_cut_by_a_reset_does_not_look_whole(workload, service):
    heard = queue.Queue()

    def answer(exchange):
        exchange.begin(200, {"Connection": "close"})
        exchange.write("half\n")
        heard.get(timeout=30)
        exchange.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        os.close(exchange.connection.detach())
        exchange.close_connection = True
    service.answer = answer
    connection = workload.connect()
    connection.send(head("/", workload.bearer))
    while connection.reader.readline() not in (b"half\n", b""):
        pass
    heard.put(True)
    assert connection.reader.read() == b"\r\n"
