"""The servers of the test world. Each notes what reached it, so that a test can tell that nothing did."""
import contextlib
import http.server
import socket
import ssl
import struct
import subprocess
import threading

from . import network

NAMES = {
    "web.example.com": [network.WEB], "six.example.com": [network.WEB6], "a.cdn.example.com": [network.WEB],
    "tenant.example.net": [network.WEB], "other.example.net": [network.OTHER],
    "inside.example.com": [network.PRIVATE], "db.corp.example": [network.PRIVATE],
}
ECHO_PORT, GREETING_PORT, PROXY_PORT, TLS_PORT = 7, 22, 3128, 9443

# For the engines' lanes: a policy, a script to run under it, and what that prints with it and without.
ALLOWING_POLICY = {"profiles": {"default": {"network": {"allow": ["web.example.com"], "services": ["peer:8080"]}},
                                "root": {"user": "as-asked"}}}
TRY_HOSTS = f"""for host in web.example.com other.example.net {network.WEB}; do
    wget -qO- http://$host/hello 2>/dev/null || echo denied; done"""
ALLOWED, CLOSED = "hello\ndenied\ndenied", "denied\ndenied\ndenied"


def _copy(source, target):
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)


def make_certificate(folder, names):
    """A self-signed one. Returns its file, and a server's context for it."""
    folder.mkdir(exist_ok=True)
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
                    "-subj", f"/CN={folder.name}",
                    "-addext", "subjectAltName=" + ",".join(f"DNS:{name}" for name in names),
                    "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    context.set_alpn_protocols(["http/1.1"])
    return certificate, context


class Hosts:
    """At every address of the world: HTTP, HTTPS, echo by TCP and UDP, a greeter, a CONNECT proxy, and DNS by TCP.
    At three, DNS by UDP too."""

    def __init__(self, folder):
        self.world = network.World()
        folder.chmod(0o755)
        self.files = folder / "www"
        self.files.mkdir()
        (self.files / "hello").write_text("hello\n")
        self.certificate, self._trusted = make_certificate(folder, NAMES)
        self.resolv_conf = folder / "resolv.conf"
        self.resolv_conf.write_text(f"nameserver {network.RESOLVER}\n")
        self._sockets = []
        self.reset()

        for port, serve in ((80, lambda peer: self.serve_http(peer)), (443, self._https), (TLS_PORT, self._https),
                            (ECHO_PORT, lambda peer: _copy(peer, peer)),
                            (GREETING_PORT, lambda peer: peer.sendall(b"greetings\n")), (PROXY_PORT, self._proxy)):
            self._start(self._accept, self._bind("::", port, socket.SOCK_STREAM), serve)
        for address in (network.RESOLVER, network.OTHER6, network.LINK_LOCAL):
            self._start(self._reply, self._bind(address, 53, socket.SOCK_DGRAM), self._dns_datagram)
        self._start(self._accept, self._bind("::", 53, socket.SOCK_STREAM), self._dns_stream)
        self._start(self._reply, self._bind("::", ECHO_PORT, socket.SOCK_DGRAM), self._echo_datagram)

    def reset(self):
        self.names = dict(NAMES)
        self.records = {}  # by name and type: the data of records other than addresses
        self.ttl = 0
        self.tls, self.serve_http = self._trusted, self._serve_files
        self.lookups, self.connections, self.requests, self.datagrams, self.tunnels = [], [], [], [], []

    def close(self):
        for listener in self._sockets:
            with contextlib.suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)
            listener.close()
        self.world.close()

    def _bind(self, address, port, kind):
        self._sockets.append(listener := self.world.socket(address, kind))
        listener.bind((address, port))
        if kind == socket.SOCK_STREAM:
            listener.listen(4096)
        return listener

    @staticmethod
    def _start(work, *args):
        def run():
            with contextlib.suppress(OSError):
                work(*args)
        threading.Thread(target=run, daemon=True).start()

    def _accept(self, listener, serve):
        def serve_and_close(peer):
            with peer:
                serve(peer)
        while True:
            peer, _ = listener.accept()
            address, port = peer.getsockname()[:2]
            if port != 53:
                self.connections.append((address.removeprefix("::ffff:"), port))
            self._start(serve_and_close, peer)

    @staticmethod
    def _reply(listener, answer):
        while (received := listener.recvfrom(2048))[1]:
            listener.sendto(answer(received[0]), received[1])

    def _echo_datagram(self, data):
        self.datagrams.append(data)
        return data

    def _dns_datagram(self, query):
        answer = self.answer(query)
        question = query[12:query.index(0, 12) + 5]
        return answer if len(answer) <= 512 else query[:2] + struct.pack("!5H", 0x8380, 1, 0, 0, 0) + question

    def _dns_stream(self, peer):
        stream = peer.makefile("rb")
        while length := int.from_bytes(stream.read(2), "big"):
            answer = self.answer(stream.read(length))
            peer.sendall(len(answer).to_bytes(2, "big") + answer)

    def answer(self, query):
        labels, at = [], 12
        while query[at]:
            labels.append(query[at + 1:at + 1 + query[at]].decode("latin-1"))
            at += 1 + query[at]
        name, kind = ".".join(labels).lower(), query[at + 2]
        self.lookups.append(name)
        packed = [socket.inet_pton(socket.AF_INET6 if ":" in address else socket.AF_INET, address)
                  for address in self.names.get(name, []) if kind == (28 if ":" in address else 1)]
        packed += self.records.get((name, kind), [])
        return (query[:2] + struct.pack("!5H", 0x8180 if name in self.names else 0x8183, 1, len(packed), 0, 0)
                + query[12:at + 5]
                + b"".join(struct.pack("!3HIH", 0xc00c, kind, 1, self.ttl, len(data)) + data for data in packed))

    def _serve_files(self, peer):
        requests = self.requests

        class Handler(http.server.SimpleHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def parse_request(self):
                if is_valid := super().parse_request():
                    requests.append((self.headers["Host"], self.path))
                return is_valid

            def log_message(self, *_):
                pass
        Handler(peer, peer.getpeername(), None, directory=self.files)

    def _https(self, peer):
        with self.tls.wrap_socket(peer, server_side=True) as secured:
            self.serve_http(secured)

    def _proxy(self, peer):
        head = b""
        while not head.endswith(b"\r\n\r\n") and (byte := peer.recv(1)):
            head += byte
        target = head.split()[1].decode()
        self.tunnels.append(target)
        name, port = target.rsplit(":", 1)
        if name not in self.names:
            peer.sendall(b"HTTP/1.1 502 Bad Gateway\r\n\r\n")
            return
        with self.world.socket(self.names[name][0]) as server:
            server.connect((self.names[name][0], int(port)))
            peer.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            self._start(_copy, peer, server)
            _copy(server, peer)
