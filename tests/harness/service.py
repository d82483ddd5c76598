"""A web service that wants a token. It notes every request, and a test can choose its answers."""
import base64
import http.server
import os
import subprocess
import zlib
from dataclasses import dataclass
from email.message import Message

SECRET = "real-5f1c9e7a40b2d863-value"
HOST = "web.example.com"
KEPT_BYTES = 1 << 20


def basic(user, password):
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def write_secret(path, text=SECRET + "\n"):
    path.write_text(text)
    path.chmod(0o600)
    return path


@dataclass
class Request:
    method: str
    path: str
    headers: Message
    body: bytes = b""  # its start, if it is large
    size: int = 0
    checksum: int = 0


class Exchange(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _read(self, size):
        while size:
            if not (data := self.rfile.read(min(size, KEPT_BYTES))):
                raise ConnectionError("the body is cut short")
            size -= len(data)
            yield data

    def _body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            yield from self._read(int(self.headers["Content-Length"] or 0))
            return
        while size := int(self.rfile.readline().split(b";")[0] or b"-1", 16):
            if size < 0:
                raise ConnectionError("the body is cut short")
            yield from self._read(size)
            self.rfile.readline()
        self.rfile.readline()

    def _serve(self):
        self.seen = Request(self.command, self.path, self.headers)
        self.server.requests.append(self.seen)
        for data in self._body():
            self.seen.body += data[:KEPT_BYTES - len(self.seen.body)]
            self.seen.size += len(data)
            self.seen.checksum = zlib.crc32(data, self.seen.checksum)
        self.server.answer(self)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = _serve

    def log_message(self, *_):
        pass

    def write(self, data):
        self.wfile.write(data.encode() if isinstance(data, str) else data)

    def begin(self, status, headers):
        self.write(f"HTTP/1.1 {status} Status\r\n"
                   + "".join(f"{name}: {value}\r\n" for name, value in headers.items()) + "\r\n")

    def chunk(self, text):
        self.write(f"{len(text):x}\r\n{text}\r\n")

    def reply(self, body="", status=200, headers=None):
        self.begin(status, {"Content-Length": len(body), **(headers or {})})
        if self.command != "HEAD":
            self.write(body)


class Service:
    """Takes the place of the hosts' file server, for one test."""

    def __init__(self, hosts):
        self.requests = []
        self.answer = lambda exchange: exchange.reply(exchange.path)
        hosts.serve_http = lambda peer: Exchange(peer, peer.getpeername(), self)

    @property
    def last(self):
        return self.requests[-1]

    def demand_secret(self, answer=lambda exchange: exchange.reply("welcome")):
        def check(exchange):
            if exchange.headers["Authorization"] in (f"Bearer {SECRET}", basic("git", SECRET)):
                answer(exchange)
            else:
                exchange.reply("who is it?", 401, {"WWW-Authenticate": 'Basic realm="test"'})
        self.answer = check


def serve_git(exchange, folder):
    """Answers by git's own smart HTTP server."""
    path, _, query = exchange.path.partition("?")
    output = subprocess.run(["git", "http-backend"], input=exchange.seen.body, stdout=subprocess.PIPE, check=True, env={
        "PATH": os.environ["PATH"], "GIT_PROJECT_ROOT": str(folder), "GIT_HTTP_EXPORT_ALL": "1", "REMOTE_USER": "git",
        "REQUEST_METHOD": exchange.command, "PATH_INFO": path, "QUERY_STRING": query,
        "CONTENT_TYPE": exchange.headers.get("Content-Type", ""),
        "GIT_PROTOCOL": exchange.headers.get("Git-Protocol", "")}).stdout
    head, body = output.split(b"\r\n\r\n", 1)
    headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
    exchange.reply(body, headers.pop("Status", "200")[:3], headers)
