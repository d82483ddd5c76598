"""HTTP/2 for tests: a server in the place of the hosts' own, and a client that sends what it is told to."""
import contextlib
import ssl
import struct
from dataclasses import dataclass, field

import h2.config
import h2.connection
import h2.events
import h2.exceptions

from .service import HOST

DATA, HEADERS, PRIORITY, RST_STREAM, SETTINGS, PING, GOAWAY, WINDOW_UPDATE, CONTINUATION = 0, 1, 2, 3, 4, 6, 7, 8, 9
END_HEADERS = 4


def frame(kind, stream=0, payload=b"", flags=0):
    return len(payload).to_bytes(3, "big") + struct.pack("!BBI", kind, flags, stream) + payload


@dataclass
class Message:
    stream: int
    headers: dict = field(default_factory=dict)
    body: bytes = b""
    trailers: dict = field(default_factory=dict)
    interim: list = field(default_factory=list)
    has_ended: bool = False
    reset: int = None

    @property
    def status(self):
        return int(self.headers[":status"])


class Peer:
    """Either end. It checks all that it receives, and nothing that it sends."""

    def __init__(self, socket, is_client):
        self.socket, self.messages, self.unsent = socket, {}, {}
        self.stalled = set()  # the streams whose windows it never opens
        self.h2 = h2.connection.H2Connection(h2.config.H2Configuration(
            is_client, "latin-1", validate_outbound_headers=False, normalize_outbound_headers=False))
        self.h2.initiate_connection()
        self.h2.increment_flow_control_window(1 << 30)
        self.flush()

    def flush(self):
        for stream, (body, trailers) in list(self.unsent.items()):
            while size := min(len(body), self.h2.local_flow_control_window(stream), 16384):
                self.h2.send_data(stream, bytes(body[:size]))
                self.unsent[stream] = (body := body[size:]), trailers
            if not body:
                del self.unsent[stream]
                self.h2.send_headers(stream, trailers.items(), True) if trailers else self.h2.end_stream(stream)
        self.socket.sendall(self.h2.data_to_send())

    def send(self, stream, headers, body=None, trailers=None):
        self.h2.send_headers(stream, [(name.lower(), str(value)) for name, value in headers.items()], body is None)
        if body is not None:
            self.unsent[stream] = memoryview(body), trailers
        self.flush()

    def receive(self):
        """Reads once, and returns the messages that have ended."""
        if not (data := self.socket.recv(1 << 16)):
            raise ConnectionResetError("closed")
        ended = []
        for event in self.h2.receive_data(data):
            if not (stream := getattr(event, "stream_id", 0)):
                continue
            message = self.messages.setdefault(stream, Message(stream))
            if isinstance(event, (h2.events.RequestReceived, h2.events.ResponseReceived)):
                message.headers = dict(event.headers)
            elif isinstance(event, h2.events.InformationalResponseReceived):
                message.interim.append(dict(event.headers)[":status"])
            elif isinstance(event, h2.events.TrailersReceived):
                message.trailers = dict(event.headers)
            elif isinstance(event, h2.events.DataReceived):
                message.body += event.data
                if stream not in self.stalled:
                    self.h2.acknowledge_received_data(event.flow_controlled_length, stream)
            elif isinstance(event, h2.events.StreamEnded):
                message.has_ended = True
                ended.append(message)
            elif isinstance(event, h2.events.StreamReset):
                message.reset = event.error_code
                self.unsent.pop(stream, None)
        self.flush()
        return ended


class Client(Peer):
    def __init__(self, workload, protocols=("h2", "http/1.1"), host=HOST):
        workload.tls.set_alpn_protocols(protocols)
        socket = workload.connect(host).socket
        workload.trust()
        assert socket.selected_alpn_protocol() == "h2"
        super().__init__(socket, True)

    def ask(self, path="/", headers=None, method="GET", body=None, trailers=None):
        stream = self.h2.get_next_available_stream_id()
        self.messages[stream] = Message(stream)
        self.send(stream, {":method": method, ":scheme": "https", ":authority": HOST, ":path": path, **(headers or {})},
                  body, trailers)
        return self.messages[stream]

    def wait(self, message):
        while not message.has_ended and message.reset is None:
            self.receive()
        return message

    def request(self, *args, **keys):
        return self.wait(self.ask(*args, **keys))

    def flood(self, data):
        """Returns when the other end has closed the connection."""
        with contextlib.suppress(ConnectionError, ssl.SSLError):
            self.socket.sendall(data)
            while self.socket.recv(1 << 16):
                pass


class Server:
    """Speaks HTTP/2 where the client offers it. Other connections go to the server that it found in place."""

    def __init__(self, hosts):
        self.requests, self.peers = [], []
        self.answer = lambda peer, request: peer.send(request.stream, {":status": 200},
                                                      request.headers[":path"].encode())
        self._serve_http1, hosts.serve_http = hosts.serve_http, self._serve
        hosts.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        hosts.tls.load_cert_chain(hosts.certificate, hosts.certificate.with_name("key.pem"))
        hosts.tls.set_alpn_protocols(["h2", "http/1.1"])

    def _serve(self, socket):
        if socket.selected_alpn_protocol() != "h2":
            self._serve_http1(socket)
            return
        self.peers.append(peer := Peer(socket, False))
        while True:
            for request in peer.receive():
                self.requests.append(request)
                with contextlib.suppress(h2.exceptions.StreamClosedError):
                    self.answer(peer, request)
